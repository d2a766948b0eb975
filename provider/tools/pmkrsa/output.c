/*
 * A file is written without a name where the file system allows, so that not even SIGKILL leaves a
 * part of it behind. Elsewhere it has a hidden name, which a signal handler removes.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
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

static const char *folder_of(const char *path, char space[PATH_MAX])
{
    snprintf(space, PATH_MAX, "%s", path);
    return dirname(space);
}

static bool choose_temporary(struct og_output *output)
{
    char space[PATH_MAX], *name = temporaries[temporaries[0][0] != '\0'];
    uint64_t random = 0;

    watch_signals();
    if (getrandom(&random, sizeof(random), 0) != sizeof(random))
        return false;
    if (snprintf(name, PATH_MAX, "%s/.pmkrsa-%016" PRIx64, folder_of(output->target, space),
                 random) >= PATH_MAX) {
        name[0] = '\0';
        errno = ENAMETOOLONG;
        return false;
    }
    output->temporary = name;
    return true;
}

/* The absolute name, through any symbolic link to a file that exists. */
static bool resolve(const char *path, char target[PATH_MAX])
{
    char space[PATH_MAX], folder[PATH_MAX];
    const char *slash = strrchr(path, '/'), *name = slash != NULL ? slash + 1 : path;

    if (realpath(path, target) != NULL)
        return true;
    if (errno != ENOENT || *name == '\0' || realpath(folder_of(path, space), folder) == NULL)
        return false;
    errno = ENAMETOOLONG;
    return snprintf(target, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

static const char *proc_name(int fd, char name[PROC_NAME_BYTES])
{
    snprintf(name, PROC_NAME_BYTES, "/proc/self/fd/%d", fd);
    return name;
}

static bool create(struct og_output *output, mode_t mode)
{
    char space[PATH_MAX], name[PROC_NAME_BYTES];

    output->fd = open(folder_of(output->target, space), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (output->fd >= 0 && access(proc_name(output->fd, name), F_OK) == 0)
        return true;
    if (output->fd >= 0)
        close(output->fd);
    output->fd = choose_temporary(output)
                     ? open(output->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode)
                     : -1;
    return output->fd >= 0;
}

bool og_output_open(struct og_output *output, const char *path, enum og_audience audience)
{
    const bool is_standard = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    struct stat facts;

    *output = (struct og_output){.name = is_standard ? "standard output" : path, .fd = -1};
    const bool exists = !is_standard && stat(path, &facts) == 0;
    if (is_standard || (exists && (!S_ISREG(facts.st_mode) || strncmp(path, "/dev/fd/", 8) == 0))) {
        output->fd = is_standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                 : open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
        return output->fd >= 0 || cannot_write(output);
    }
    /* A crash just after the rename must not cost both the old file and the new. */
    output->must_reach_disk = exists;
    if (!resolve(path, output->target) || !create(output, audience == OG_OWNER_ONLY ? 0600 : 0666))
        return cannot_write(output);
    return true;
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

bool og_output_commit(struct og_output *output)
{
    return output->temporary == NULL || rename(output->temporary, output->target) == 0 ||
           cannot_write(output);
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
