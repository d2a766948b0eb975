#include "service/peers/access.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "protocol/socket.h"

enum {
    USUAL_OVERFLOW_ID = 65534,
};

/* The number that ends a file's first line. */
static uint32_t read_last_number(const char *path, uint32_t if_missing)
{
    char line[64];
    FILE *file = fopen(path, "re");

    if (file == NULL)
        return if_missing;
    bool found = fgets(line, sizeof(line), file) != NULL;
    fclose(file);
    if (!found)
        return 0;
    const char *last_space = strrchr(line, ' ');
    return (uint32_t)strtoul(last_space != NULL ? last_space : line, NULL, 10);
}

/* Where every id is mapped, the overflow id is a real one: usually `nobody`. */
static uint32_t find_unmapped_id(const char *map_path, const char *overflow_path)
{
    if (read_last_number(map_path, UINT32_MAX) == UINT32_MAX)
        return UINT32_MAX;
    return read_last_number(overflow_path, USUAL_OVERFLOW_ID);
}

void og_access_init(struct og_access *access, const struct og_service_options *options)
{
    *access = (struct og_access){
        .own_user = geteuid(),
        .unmapped_user = find_unmapped_id("/proc/self/uid_map", "/proc/sys/kernel/overflowuid"),
        .unmapped_group = find_unmapped_id("/proc/self/gid_map", "/proc/sys/kernel/overflowgid"),
        .options = options,
    };
}

static bool is_allowed_group(const struct og_access *access, gid_t group)
{
    for (size_t i = 0; i < access->options->group_count; i++)
        if (access->options->groups[i] == group)
            return group != access->unmapped_group;
    return false;
}

static bool has_allowed_supplementary_group(const struct og_access *access, int connection)
{
    socklen_t bytes = 0;
    bool allowed = false;

    if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes) == 0 || errno != ERANGE)
        return false;
    gid_t *groups = malloc(bytes);
    if (groups != NULL && getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) == 0)
        for (size_t i = 0; i < bytes / sizeof(*groups) && !allowed; i++)
            allowed = is_allowed_group(access, groups[i]);
    free(groups);
    return allowed;
}

/* Folders and mounts limit who reaches a path. Nothing limits who reaches an abstract name. */
static bool came_by_path(int connection)
{
    struct sockaddr_un address = {0};

    return getsockname(connection, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) ==
               0 &&
           address.sun_path[0] != '\0';
}

bool og_access_allows(const struct og_access *access, int connection, struct ucred *peer)
{
    const struct og_service_options *options = access->options;

    if (!og_socket_peer(connection, peer) ||
        (options->own_pid != 0 && peer->pid == options->own_pid))
        return false;
    if (options->admits_any_user && came_by_path(connection))
        return true;
    if (peer->uid == access->unmapped_user)
        return false;
    return peer->uid == 0 || peer->uid == access->own_user || is_allowed_group(access, peer->gid) ||
           has_allowed_supplementary_group(access, connection);
}
