#include "tools/status/clients.h"

#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

#include "protocol/names.h"
#include "tools/status/ask.h"

enum {
    NAME_BYTES = 40,
};

struct named_client {
    struct og_status_client row;
    char user[NAME_BYTES], program[NAME_BYTES], last_cpu_reason[NAME_BYTES];
};

#define NUMBER(kind, name) OG_FIELD_##kind, #name, offsetof(struct named_client, row.name), NULL
#define TEXT(name) OG_FIELD_TEXT, #name, offsetof(struct named_client, name), NULL

static const struct og_field columns[] = {
    {NUMBER(ID, pid)},
    {NUMBER(ID, uid)},
    {TEXT(user)},
    {TEXT(program)},
    {NUMBER(COUNTER, rsa_private_ops)},
    {NUMBER(COUNTER, rsa_public_ops)},
    {NUMBER(COUNTER, aes_bytes)},
    {NUMBER(COUNTER, cpu_ops)},
    {TEXT(last_cpu_reason)},
    {0},
};

/* The service cannot look: its unit hides other processes from it. */
static void read_program(uint64_t pid, char name[NAME_BYTES])
{
    char path[sizeof("/proc/18446744073709551615/comm")];

    snprintf(path, sizeof(path), "/proc/%" PRIu64 "/comm", pid);
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return;
    size_t length = fread(name, 1, NAME_BYTES, file);
    name[length > 0 ? length - 1 : 0] = '\0';
    fclose(file);
}

struct og_status_list og_describe_clients(const struct og_status *status,
                                          const struct og_status_client *rows)
{
    static struct named_client clients[OG_STATUS_MOST_CLIENTS];
    const struct passwd *account = NULL;

    for (size_t i = 0; i < status->client_rows; i++) {
        struct named_client *client = &clients[i];
        *client = (struct named_client){.row = rows[i]};
        if (i == 0 || rows[i].uid != rows[i - 1].uid)
            account = getpwuid((uid_t)rows[i].uid);
        if (account != NULL)
            snprintf(client->user, NAME_BYTES, "%s", account->pw_name);
        if (og_shares_pids_with(status))
            read_program(rows[i].pid, client->program);
        if (rows[i].last_cpu_reason < OG_CPU_REASONS)
            snprintf(client->last_cpu_reason, NAME_BYTES, "%s",
                     og_cpu_reason_name((enum og_cpu_reason)rows[i].last_cpu_reason));
    }
    return (struct og_status_list){"client_list", columns, clients, status->client_rows,
                                   sizeof(clients[0])};
}
