/*
 * A file is written without a name where the file system allows, so that not even SIGKILL leaves a
 * part of it behind. Elsewhere it has a hidden name, which a signal handler removes.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/pmkrsa/complain.h"
#include "tools/pmkrsa/files.h"

enum {
    MOST_OUTPUTS = 2,
    PROC_NAME_BYTES = 32,
};

static char temporaries[MOST_OUTPUTS][PATH_MAX];

static void remove_temporaries(int signal_number)
{
    for (size_t i = 0; i < MOST_OUTPUTS; i++)
        if (temporaries[i][0] != '\0')
            unlink(temporaries[i]);
    raise(signal_number);
}

static void watch_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM};
    const struct sigaction action = {.sa_handler = remove_temporaries, .sa_flags = SA_RESETHAND};
    struct sigaction usual;

    for (size_t i = 0; i < sizeof(fatal) / sizeof(*fatal); i++)
        if (sigaction(fatal[i], NULL, &usual) == 0 && usual.sa_handler != SIG_IGN)
            sigaction(fatal[i], &action, NULL);
}

static bool cannot_write(const struct og_output *output)
{
    return og_complain("cannot write %s: %s", output->name, strerror(errno));
}

static bool choose_temporary(struct og_output *output)
{
    char space[PATH_MAX], *name = temporaries[temporaries[0][0] != '\0'];
    uint64_t random = 0;

    watch_signals();
    if (getrandom(&random, sizeof(random), 0) != sizeof(random))
        return false;
    if (snprintf(name, PATH_MAX, "%s/.pmkrsa-%016" PRIx64, og_folder_of(output->target, space),
                 random) >= PATH_MAX) {
        name[0] = '\0';
        errno = ENAMETOOLONG;
        return false;
    }
    output->temporary = name;
    return true;
}

static const char *proc_name(int fd, char name[PROC_NAME_BYTES])
{
    snprintf(name, PROC_NAME_BYTES, "/proc/self/fd/%d", fd);
    return name;
}

static bool create(struct og_output *output, mode_t mode)
{
    char space[PATH_MAX], name[PROC_NAME_BYTES];

    output->fd = open(og_folder_of(output->target, space), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (output->fd >= 0 && access(proc_name(output->fd, name), F_OK) == 0)
        return true;
    if (output->fd >= 0)
        close(output->fd);
    output->fd = choose_temporary(output)
                     ? open(output->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode)
                     : -1;
    return output->fd >= 0;
}

static int open_directly(const char *path, const struct og_place *place)
{
    struct og_place standard;

    /* A socket cannot be opened again, and a file that is would have a position of its own. */
    if (path == NULL ||
        (og_place_of_descriptor(STDOUT_FILENO, &standard) && og_same_place(place, &standard)))
        return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
}

bool og_output_open(struct og_output *output, const char *path, enum og_audience audience)
{
    const bool is_standard = strcmp(path, "-") == 0;
    bool is_descriptor = is_standard;
    struct stat facts;

    *output = (struct og_output){.name = is_standard ? "standard output" : path, .fd = -1};
    /* The kernel refuses to follow a link that a stranger left in a folder such as /tmp. */
    const bool exists = is_standard || stat(path, &facts) == 0;
    if (!is_standard &&
        ((!exists && errno != ENOENT) || !og_follow_links(path, output->target, &is_descriptor) ||
         !og_place_of_name(output->target, &output->place)))
        return cannot_write(output);
    if (is_descriptor || (exists && output->place.type != S_IFREG)) {
        output->target[0] = '\0';
        output->fd = open_directly(is_standard ? NULL : path, &output->place);
        return (output->fd >= 0 && og_place_of_descriptor(output->fd, &output->place)) ||
               cannot_write(output);
    }
    /* A crash just after the rename must not cost both the old file and the new. */
    output->must_reach_disk = exists;
    return create(output, audience == OG_OWNER_ONLY ? 0600 : 0666) || cannot_write(output);
}

bool og_output_write(struct og_output *output, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t wrote = write(output->fd, (const uint8_t *)bytes + done, length - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){output->fd, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            return cannot_write(output);
    }
    return true;
}

bool og_output_finish(struct og_output *output)
{
    char name[PROC_NAME_BYTES];
    const int fd = output->fd;

    if (output->target[0] != '\0') {
        if (output->must_reach_disk && fsync(fd) != 0)
            return cannot_write(output);
        if (output->temporary == NULL &&
            (!choose_temporary(output) || linkat(AT_FDCWD, proc_name(fd, name), AT_FDCWD,
                                                 output->temporary, AT_SYMLINK_FOLLOW) != 0))
            return cannot_write(output);
    }
    output->fd = -1;
    return close(fd) == 0 || cannot_write(output);
}

static int take_name(const struct og_output *output)
{
    if (!output->must_be_new)
        return rename(output->temporary, output->target);
    const int result =
        renameat2(AT_FDCWD, output->temporary, AT_FDCWD, output->target, RENAME_NOREPLACE);
    /* NFS lacks that flag, and FAT lacks links. */
    return result != 0 && errno == EINVAL ? link(output->temporary, output->target) : result;
}

bool og_output_commit(struct og_output *output)
{
    return output->temporary == NULL || take_name(output) == 0 || cannot_write(output);
}

void og_output_close(struct og_output *output)
{
    if (output->fd >= 0)
        close(output->fd);
    if (output->temporary != NULL) {
        unlink(output->temporary);
        output->temporary[0] = '\0';
    }
}
