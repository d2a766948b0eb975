#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tools/pmkrsa/complain.h"
#include "tools/pmkrsa/files.h"

static bool cannot_read(const struct og_input *input)
{
    return og_complain("cannot read %s: %s", input->name, strerror(errno));
}

bool og_input_locate(struct og_input *input, const char *path)
{
    char target[PATH_MAX];

    *input = (struct og_input){.name = path, .fd = -1, .interruption = -1};
    if (strcmp(path, "-") != 0)
        return (og_follow_links(path, target, &input->is_inherited) &&
                og_place_of_name(target, &input->place)) ||
               cannot_read(input);
    input->name = "standard input";
    input->is_inherited = true;
    return og_place_of_descriptor(STDIN_FILENO, &input->place) || cannot_read(input);
}

bool og_input_open(struct og_input *input, const char *path)
{
    if (!og_input_locate(input, path))
        return false;
    input->fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                       : open(path, O_RDONLY | O_CLOEXEC);
    if (input->fd < 0 || !og_place_of_descriptor(input->fd, &input->place))
        return cannot_read(input);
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
