#include "service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/bounds.h"
#include "base/cores.h"
#include "base/wait.h"
#include "kernels/common/secret_memory.h"
#include "service/gateway/gateway.h"
#include "service/loop.h"
#include "service/peers/connections.h"
#include "service/relay/relay.h"
#include "service/schedule/scheduler.h"
#include "service/status/log.h"

enum {
    MAX_WAKERS = 262144,
    /* For the driver, the service itself, and descriptors on their way to be closed. */
    RESERVED_DESCRIPTORS = 192 + OG_GREETING_ROOM,
    PREPARED_DESCRIPTORS = 65536,
    CORES_PER_DELIVERY_THREAD = 4,
    USUAL_DELIVERY_THREADS = 3,
};

void og_service_defaults(struct og_service_options *options)
{
    *options = (struct og_service_options){
        .backend = "auto",
        .delivery_threads = -1,
        .first_retry_ns = OG_NS_PER_S,
        .max_clients = OG_STATUS_MOST_CLIENTS,
        .max_keys = 16384,
        .max_queued = 262144,
        .max_memories = 512,
        .max_shared_bytes = (size_t)sysconf(_SC_PHYS_PAGES) / 4 * (size_t)sysconf(_SC_PAGESIZE),
        .open_backend = og_backend_open,
        .max_relays = 2048,
        .handshake_ns = 5 * OG_NS_PER_S,
        .relay_silence_ns = 10 * OG_NS_PER_S,
        .resolve = og_endpoint_resolve,
        .stop_descriptor = -1,
        .log = stderr,
    };
}

static void share_out_descriptors(struct og_service *service)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    size_t usable = limit.rlim_cur - og_min(limit.rlim_cur / 2, RESERVED_DESCRIPTORS);
    service->max_clients = og_min(service->options->max_clients, usable / 4);
    /* A client takes its socket and a watch on its process. */
    usable -= 2 * service->max_clients;
    if (service->options->listen != NULL) {
        service->max_relays = og_min(service->options->max_relays, service->max_clients / 2);
        usable = og_excess(usable, og_gateway_descriptors(service->max_relays));
    }
    service->wakers.limit = og_min(MAX_WAKERS, usable);

    /* Growing the descriptor table takes milliseconds once a process has threads, so do it now. */
    int highest = fcntl(service->options->stop_descriptor, F_DUPFD_CLOEXEC,
                        (int)og_min(limit.rlim_cur, PREPARED_DESCRIPTORS) - 1);
    if (highest >= 0)
        close(highest);
}

/* Logs why not. */
static bool start_network(struct og_service *service, size_t cores)
{
    const struct og_service_options *options = service->options;

    if (options->listen == NULL && options->upstream_count == 0)
        return true;
    service->tls = og_tls_start(&options->tls, options->log);
    if (service->tls == NULL)
        return false;
    if (options->listen == NULL) {
        service->relay = og_relay_start(options, service->tls, service->epoll);
        if (service->relay == NULL)
            og_log(options->log, "cannot start the relay: %s", strerror(errno));
        return service->relay != NULL;
    }
    service->gateway = og_gateway_start(options, service->tls, service->max_relays, cores,
                                        &service->delivery.may_spin);
    if (service->gateway != NULL)
        og_log(options->log, "listening on %s, with room for %zu relays",
               service->gateway->acceptor.address, service->max_relays);
    return service->gateway != NULL;
}

static bool start_device(struct og_service *service, const struct og_history *history)
{
    const struct og_service_options *options = service->options;

    service->device = og_device_start(options, &history->retries,
                                      service->relay != NULL ? &service->relay->backend : NULL);
    service->memories = (struct og_memories){.device = service->device,
                                             .count.limit = options->max_memories,
                                             .max_bytes = options->max_shared_bytes,
                                             .limits_users = og_serves_other_users(options)};
    if (service->device == NULL ||
        !og_keys_init(&service->keys, service->device, options->max_keys, service->limits_users))
        return false;
    service->keys.evictions = history->counters.key_evictions;
    return true;
}

/* Logs why not. */
static bool set_up(struct og_service *service, const struct og_history *history, size_t cores)
{
    const struct og_service_options *options = service->options;

    service->now_ns = og_now_ns();
    service->started_ns = history->started_ns != 0 ? history->started_ns : service->now_ns;
    service->counters = history->counters;
    service->device_state.retries = history->retries;
    service->device_state.restart_at_ns = OG_NO_DEADLINE;
    for (size_t i = 0; i < OG_PEER_STAGES; i++)
        TAILQ_INIT(&service->connections[i]);
    TAILQ_INIT(&service->watched.members);
    service->limits_users = og_serves_other_users(options) || options->listen != NULL;
    share_out_descriptors(service);
    og_access_init(&service->access, options);
    og_scheduler_init(&service->scheduler);
    og_aes_init(&service->aes);
    og_delivery_start(&service->delivery,
                      options->delivery_threads >= 0
                          ? (size_t)options->delivery_threads
                          : og_min(cores / CORES_PER_DELIVERY_THREAD, USUAL_DELIVERY_THREADS));

    service->closer.pipe = -1;
    service->epoll = epoll_create1(EPOLL_CLOEXEC);
    service->owners = epoll_create1(EPOLL_CLOEXEC);
    if (service->epoll >= 0 && service->owners >= 0 && og_closer_start(&service->closer) &&
        og_queue_init(&service->queue, options->max_queued)) {
        if (!start_network(service, cores))
            return false;
        if (start_device(service, history))
            return true;
    }
    og_log(options->log, "cannot start: %s", strerror(errno));
    return false;
}

/* False if the device thread could not be stopped. */
static bool tear_down(struct og_service *service)
{
    struct og_unfinished unfinished;

    if (service->gateway != NULL)
        service->counters.refused_relays += og_gateway_refusals(service->gateway);
    og_gateway_stop(service->gateway);
    og_relay_stop(service->relay);
    og_tls_stop(service->tls);
    og_scheduler_abandon(service, &unfinished);
    og_aes_abandon(service, &unfinished);
    og_connections_hang_up_all(service);
    og_connections_expire(service);
    og_keys_forget_all(&service->keys);
    og_delivery_stop(&service->delivery);
    og_closer_stop(&service->closer);
    bool stopped = service->device == NULL || og_device_stop(service->device, &unfinished);

    if (stopped)
        og_relay_free(service->relay);
    og_keys_free(&service->keys);
    og_queue_free(&service->queue);
    og_scheduler_free(&service->scheduler);
    if (service->epoll >= 0)
        close(service->epoll);
    if (service->owners >= 0)
        close(service->owners);
    return stopped;
}

static enum og_service_end probe(const struct og_service_options *options)
{
    char note[OG_NOTE_BYTES] = "";
    struct og_backend *backend = options->open_backend(options->backend, options->device, note);

    if (backend == NULL) {
        og_log(options->log, "no_device: %s", note);
        return OG_END_FAILED;
    }
    og_log(options->log, "found: %s on %s", backend->name, backend->device);
    backend->calls->close(backend);
    return OG_END_STOPPED;
}

enum og_service_end og_service_run(const struct og_service_options *options)
{
    struct og_service service = {.options = options, .first_turned_away = options->starter_pid};
    struct og_history *history =
        options->history != NULL ? options->history : &(struct og_history){0};
    enum og_service_end end = OG_END_FAILED;
    size_t cores = og_core_count();

    if (options->only_probes)
        return probe(options);
    if (set_up(&service, history, cores)) {
        for (size_t i = 0; i < options->listeners->count; i++)
            og_log(options->log, "listening on %s, with room for %zu clients and %zu wakers",
                   options->listeners->each[i].name, service.max_clients, service.wakers.limit);
        og_secret_lock_stack();
        end = og_loop_run(&service, cores);
    }
    /* First, so that a successor can start while the device closes. */
    if (end != OG_END_RESTART)
        og_listeners_close(options->listeners);
    if (!tear_down(&service) && end == OG_END_STOPPED)
        end = OG_END_STOPPED_IN_DRIVER;
    service.counters.key_evictions = service.keys.evictions;
    *history =
        (struct og_history){service.started_ns, service.counters, service.device_state.retries};
    og_log(options->log,
           end == OG_END_RESTART ? "restarting, to open the device afresh" : "stopped");
    return end;
}
