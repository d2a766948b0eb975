#include "client/client.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#include "client/lock.h"
#include "client/state.h"
#include "client/waker.h"
#include "protocol/wait.h"

#define REPORT_INTERVAL_NS (50 * OG_NS_PER_MS)

static struct og_client *clients;
static bool watching_forks;

static void before_fork(void)
{
    int hosts_errno = errno;

    og_lock();
    /* A worker forked by root may be in a chroot, with no /etc/passwd, before it has any load. */
    for (struct og_client *client = clients; client != NULL; client = client->next)
        if (!client->trust.looked_up && client->settings.offload != OG_OFFLOAD_NEVER &&
            getauxval(AT_EUID) == 0)
            og_trust_look_up(&client->trust, client->settings.service_user);
    og_wakers_lock();
    errno = hosts_errno;
}

static void after_fork_in_parent(void)
{
    og_wakers_unlock();
    og_unlock();
}

static void after_fork_in_child(void)
{
    int hosts_errno = errno;

    og_next_generation();
    for (struct og_client *client = clients; client != NULL; client = client->next) {
        og_link_reset_in_child(&client->link);
        og_ring_pool_disown(&client->activity.rings);
        og_counters_clear(&client->counters);
        memset(&client->activity, 0, sizeof(client->activity));
        for (size_t kind = 0; kind < OG_WORK_KINDS; kind++)
            client->quiet_strides[kind] = 0;
        for (size_t route = 0; route < OG_ROUTES; route++)
            client->shortcuts[route] = 0;
        client->abandoned_jobs = 0;
    }
    og_wakers_unlock();
    og_wakers_renew_in_child();
    og_unlock();
    errno = hosts_errno;
}

/* At load, because pthread_once would cost a one-shot command a futex call. */
__attribute__((constructor)) static void watch_forks(void)
{
    watching_forks = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

struct og_client *og_client_new(const struct og_settings *settings)
{
    struct og_client *client =
        watching_forks ? aligned_alloc(alignof(struct og_client), sizeof(*client)) : NULL;

    if (client == NULL)
        return NULL;
    memset(client, 0, sizeof(*client));
    client->settings = *settings;
    client->references = 1;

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
    struct og_client **place = &clients;
    while (*place != client)
        place = &(*place)->next;
    *place = client->next;
    og_client_report(client, client->activity.next_report_ns);
    og_ring_pool_empty(&client->activity.rings);
    og_link_close(&client->link);
    og_unlock();
    free(client);
    errno = hosts_errno;
}

void og_client_read_counts(struct og_client *client, struct og_client_counts *counts)
{
    *counts = (struct og_client_counts){.abandoned_jobs = client->abandoned_jobs};
    og_counters_sum(&client->counters, counts);
    counts->aes_device = client->activity.aes_bytes.device;
    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        counts->aes_cpu_by_reason[reason] = client->activity.aes_bytes.cpu[reason];
        counts->aes_cpu += counts->aes_cpu_by_reason[reason];
    }
    og_lock();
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
