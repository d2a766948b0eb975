#include "client/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/wait.h"
#include "client/host/lock.h"
#include "client/host/process.h"
#include "client/host/sandbox.h"
#include "client/state.h"

#define REPORT_INTERVAL_NS (50 * OG_NS_PER_MS)

/* Each change is one store, so the list is whole at whatever moment the host forks. */
static struct og_client *_Atomic clients;

void og_clients_reset(void)
{
    for (struct og_client *client = clients; client != NULL; client = client->next) {
        og_link_reset_in_child(&client->link);
        og_counters_clear(&client->counters);
        memset(&client->activity, 0, sizeof(client->activity));
        for (size_t kind = 0; kind < OG_WORK_KINDS; kind++)
            client->quiet_strides[kind] = 0;
        for (size_t route = 0; route < OG_ROUTES; route++)
            client->shortcuts[route] = 0;
        client->abandoned_jobs = 0;
    }
}

/* Later the host may be in a sandbox, or in a chroot that has no /etc/passwd. */
static void read_surroundings(struct og_client *client)
{
    int hosts_errno = errno;
    int cancel_state = og_hold_cancellation();
    const struct og_settings *settings = &client->settings;
    const bool may_offload = settings->offload != OG_OFFLOAD_NEVER;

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
    read_surroundings(client);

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

void og_client_free(struct og_client *client)
{
    if (client == NULL || atomic_fetch_sub(&client->references, 1) > 1)
        return;

    int hosts_errno = errno;
    og_lock();
    struct og_client *_Atomic *place = &clients;
    while (*place != client)
        place = &(*place)->next;
    *place = client->next;
    og_client_report(client, client->activity.next_report_ns);
    og_ring_pool_empty(&client->activity.rings);
    og_link_close(&client->link, &client->settings);
    og_unlock();
    free(client);
    errno = hosts_errno;
}

void og_client_read_counts(struct og_client *client, struct og_client_counts *counts)
{
    og_lock();
    *counts = (struct og_client_counts){.abandoned_jobs = client->abandoned_jobs};
    og_counters_sum(&client->counters, counts);
    counts->aes_device = client->activity.aes_bytes.device;
    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        counts->aes_cpu_by_reason[reason] = client->activity.aes_bytes.cpu[reason];
        counts->aes_cpu += counts->aes_cpu_by_reason[reason];
    }
    memcpy(counts->device, client->activity.device_operations, sizeof(counts->device));
    og_unlock();
}

void og_client_report(struct og_client *client, uint64_t now_ns)
{
    if (now_ns < client->activity.next_report_ns || !client->link.welcomed)
        return;

    struct og_client_counts counts = {0};
    client->activity.next_report_ns = now_ns + REPORT_INTERVAL_NS;
    og_counters_sum(&client->counters, &counts);
    /* Only what is new, because the service remembers what earlier connections showed it. */
    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        uint64_t *reported = &client->activity.reported[reason];
        client->link.connection->region->cpu_operations[reason] +=
            counts.cpu_by_reason[reason] - *reported;
        *reported = counts.cpu_by_reason[reason];
    }
}
