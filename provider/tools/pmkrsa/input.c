#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/pmkrsa/complain.h"
#include "tools/pmkrsa/files.h"

static bool cannot_read(const struct og_input *input)
{
    return og_complain("cannot read %s: %s", input->name, strerror(errno));
}

bool og_input_open(struct og_input *input, const char *path)
{
    const bool is_standard = strcmp(path, "-") == 0;
    struct stat facts;

    *input = (struct og_input){.name = is_standard ? "standard input" : path, .interruption = -1};
    input->fd =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (input->fd < 0 || fstat(input->fd, &facts) != 0)
        return cannot_read(input);
    input->size = S_ISREG(facts.st_mode) ? (uint64_t)facts.st_size : 0;
    input->interruption = eventfd(0, EFD_CLOEXEC);
    return input->interruption >= 0 || cannot_read(input);
}

bool og_input_read(struct og_input *input, uint8_t *buffer, size_t capacity, size_t *length)
{
    *length = 0;
    while (*length < capacity && !input->ended) {
        struct pollfd events[] = {{input->fd, POLLIN, 0}, {input->interruption, POLLIN, 0}};
        ssize_t got = poll(events, 2, -1);
        if (events[1].revents != 0)
            return false;
        if (got > 0)
            got = read(input->fd, buffer + *length, capacity - *length);
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return cannot_read(input);
        input->ended = got == 0;
        *length += got > 0 ? (size_t)got : 0;
    }
    return true;
}

void og_input_interrupt(struct og_input *input)
{
    eventfd_write(input->interruption, 1);
}

void og_input_close(struct og_input *input)
{
    if (input->fd >= 0)
        close(input->fd);
    if (input->interruption >= 0)
        close(input->interruption);
}
