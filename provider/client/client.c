#include "client/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/wait.h"
#include "client/host/lock.h"
#include "client/host/process.h"
#include "client/host/sandbox.h"
#include "client/log.h"
#include "client/state.h"

/* A report sums every shard, and `ossl-gpu status` looks once a second. */
#define REPORT_INTERVAL_NS (50 * OG_NS_PER_MS)

/* Each change is one store, so the list is whole at whatever moment the host forks. */
static struct og_client *_Atomic clients;

static void reset_in_child(void)
{
    og_lock_reset();
    for (struct og_client *client = clients; client != NULL; client = client->next) {
        og_link_reset_in_child(&client->link);
        memset(&client->counters, 0, sizeof(client->counters));
        memset(&client->activity, 0, sizeof(client->activity));
        for (size_t kind = 0; kind < OG_WORK_KINDS; kind++)
            client->quiet_strides[kind] = 0;
        for (size_t route = 0; route < OG_ROUTES; route++)
            client->shortcuts[route] = 0;
    }
}

/* Later the host may be in a sandbox, or in a chroot that has no /etc/passwd. */
static void read_surroundings(struct og_client *client)
{
    int hosts_errno = errno;
    int cancel_state = og_hold_cancellation();
    const struct og_settings *settings = &client->settings;
    const bool may_offload = settings->offload != OG_OFFLOAD_NEVER;

    og_client_log_open();
    if ((may_offload && settings->offload_was_requested) || !og_sandbox_inspect(settings))
        og_watch_forks_cheaply();
    if (may_offload && getauxval(AT_EUID) == 0)
        og_trust_look_up(&client->trust, settings->service_user);
    og_restore_cancellation(cancel_state);
    errno = hosts_errno;
}

struct og_client *og_client_new(const struct og_settings *settings)
{
    struct og_client *client = aligned_alloc(alignof(struct og_client), sizeof(*client));

    if (client == NULL)
        return NULL;
    memset(client, 0, sizeof(*client));
    client->settings = *settings;
    client->references = 1;
    og_on_first_call_after_fork(reset_in_child);
    read_surroundings(client);
    og_client_log("loaded", (const char *[]){"offload", og_offload_name(settings->offload), NULL},
                  NULL);

    og_lock();
    client->next = clients;
    clients = client;
    og_unlock();
    return client;
}

void og_client_retain(struct og_client *client)
{
    atomic_fetch_add(&client->references, 1);
}

static void log_totals(struct og_client *client)
{
    struct og_client_counts counts;

    if (!og_client_log_is_on() || atomic_exchange(&client->totals_are_logged, true))
        return;
    og_client_read_counts(client, &counts);
    og_client_log("totals", NULL, &counts);
}

/* Many programs exit with keys that still refer to their client. */
__attribute__((destructor)) static void log_all_totals(void)
{
    if (!og_client_log_is_on())
        return;
    og_lock();
    for (struct og_client *client = clients; client != NULL; client = client->next)
        log_totals(client);
    og_unlock();
}

void og_client_free(struct og_client *client)
{
    if (client == NULL || atomic_fetch_sub(&client->references, 1) > 1)
        return;

    int hosts_errno = errno;
    log_totals(client);
    og_lock();
    struct og_client *_Atomic *place = &clients;
    while (*place != client)
        place = &(*place)->next;
    *place = client->next;
    og_client_report(client, client->activity.next_report_ns);
    og_keystream_buffers_free_idle(client);
    og_link_close(&client->link, &client->settings);
    og_unlock();
    free(client);
    errno = hosts_errno;
}

void og_client_read_counts(struct og_client *client, struct og_client_counts *counts)
{
    og_generation();
    *counts = og_counters_read(&client->counters);
}

enum og_offload og_client_offload(const struct og_client *client)
{
    return client->settings.offload;
}

struct og_readiness og_client_check_service(struct og_client *client, uint64_t now_ns)
{
    if (client->link.welcomed)
        og_connection_is_alive(client->link.connection, now_ns);
    struct og_readiness readiness =
        og_link_check(&client->link, &client->settings, &client->trust, now_ns);

    /* An AES request carries its key. */
    if (readiness.state == OG_READY && !og_link_confirm_trust(&client->link, now_ns))
        return (struct og_readiness){OG_NOT_READY, OG_CPU_UNTRUSTED_SERVICE};
    return readiness;
}

void og_client_count_rsa(struct og_client *client, size_t spread, enum og_operation operation,
                         enum og_cpu_reason outcome, uint64_t count)
{
    if (count > 0)
        og_count_rsa(&client->counters, spread % OG_THREAD_SHARDS, operation, outcome, count);
}

void og_client_count_aes(struct og_client *client, enum og_cpu_reason outcome, uint64_t bytes)
{
    og_count_aes(&client->counters, outcome, bytes);
}

void og_client_report(struct og_client *client, uint64_t now_ns)
{
    og_assert_locked();
    if (now_ns < client->activity.next_report_ns || !client->link.welcomed)
        return;

    const struct og_client_counts counts = og_counters_read(&client->counters);
    struct og_region *region = client->link.connection->region;
    uint64_t most = 0;

    client->activity.next_report_ns = now_ns + REPORT_INTERVAL_NS;
    /* Only what is new, because the service remembers what earlier connections showed it. */
    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        uint64_t unreported = counts.cpu_by_reason[reason] - client->activity.reported[reason];
        region->cpu_operations[reason] += unreported;
        client->activity.reported[reason] += unreported;
        if (unreported > most) {
            most = unreported;
            region->last_cpu_reason = reason;
        }
    }
}
