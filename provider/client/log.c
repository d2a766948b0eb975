#include "client/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/utf8.h"
#include "client/host/descriptor.h"
#include "client/host/lock.h"

enum {
    REPLACEMENT_CHARACTER = 0xfffd,
};

static _Atomic bool claimed, is_on;
/* Constant once `is_on`. The path is empty for standard error. */
static char path[PATH_MAX];
static struct og_descriptor file = {.fd = -1};

/* Without O_NONBLOCK, a pipe that nobody reads would stop the host. */
static int open_path(void)
{
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK | O_NOCTTY,
                S_IRUSR | S_IWUSR);
}

void og_client_log_open(void)
{
    const char *value = secure_getenv("OSSL_GPU_LOG");

    if (value == NULL || value[0] == '\0' || atomic_exchange(&claimed, true))
        return;
    if (strcmp(value, "stderr") != 0) {
        snprintf(path, sizeof(path), "%s", value);
        int fd = open_path();
        if (fd < 0 || !og_descriptor_adopt(&file, fd)) {
            dprintf(STDERR_FILENO, "ossl-gpu: cannot write to OSSL_GPU_LOG: %s\n", strerror(errno));
            return;
        }
    }
    is_on = true;
}

bool og_client_log_is_on(void)
{
    return is_on;
}

static void write_field(FILE *line, const char *name, const char *text)
{
    fprintf(line, ", \"%s\": \"", name);
    for (const char *at = text; *at != '\0';) {
        unsigned long character = 0;
        size_t length = og_utf8_read(at, &character);
        if (length == 0 || character < ' ' || character == '"' || character == '\\')
            fprintf(line, "\\u%04lx", length > 0 ? character : REPLACEMENT_CHARACTER);
        else
            fwrite(at, 1, length, line);
        at += length > 0 ? length : 1;
    }
    fputc('"', line);
}

static void compose(FILE *line, const char *event, const char *const *fields,
                    const struct og_client_counts *counts)
{
    struct og_named_count count;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    fprintf(line, "{\"time\": %lld.%03ld, \"pid\": %d", (long long)now.tv_sec,
            now.tv_nsec / 1000000, (int)getpid());
    write_field(line, "program", program_invocation_short_name);
    write_field(line, "event", event);
    for (; fields != NULL && fields[0] != NULL; fields += 2)
        write_field(line, fields[0], fields[1]);
    for (size_t i = 0; counts != NULL && i < OG_NAMED_COUNTS; i++)
        if ((count = og_named_count(counts, i)).value != 0)
            fprintf(line, ", \"%s\": %" PRIu64, count.name, count.value);
    fputs("}\n", line);
}

/* A closed pipe or a file size limit raises a signal, which would end the host. */
static void write_quietly(int fd, const char *text, size_t length)
{
    sigset_t raised, hosts, pending;

    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &hosts);
    sigpending(&pending);
    if (write(fd, text, length) < 0 && (errno == EPIPE || errno == EFBIG)) {
        const int ours = errno == EPIPE ? SIGPIPE : SIGXFSZ;
        sigemptyset(&raised);
        sigaddset(&raised, ours);
        if (!sigismember(&pending, ours))
            sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &hosts, NULL);
}

/* In one write, so that the lines of several processes do not mix. */
static void append(const char *text, size_t length)
{
    struct og_descriptor copy = file;
    bool reopens = path[0] != '\0' && !og_descriptor_is_ours(&copy);
    int fd = path[0] == '\0' ? STDERR_FILENO : reopens ? open_path() : copy.fd;

    if (fd < 0)
        return;
    write_quietly(fd, text, length);
    if (reopens)
        close(fd);
}

void og_client_log(const char *event, const char *const *fields,
                   const struct og_client_counts *counts)
{
    if (!is_on)
        return;

    int hosts_errno = errno;
    int cancel_state = og_hold_cancellation();
    char *text = NULL;
    size_t length = 0;
    FILE *line = open_memstream(&text, &length);

    if (line != NULL) {
        compose(line, event, fields, counts);
        if (fclose(line) == 0)
            append(text, length);
    }
    free(text);
    og_restore_cancellation(cancel_state);
    errno = hosts_errno;
}
