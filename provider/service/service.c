#include "service/service.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernels/common/secret_memory.h"
#include "protocol/wait.h"
#include "service/connections.h"
#include "service/log.h"
#include "service/loop.h"
#include "service/scheduler.h"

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
        .max_clients = 4096,
        .max_keys = 16384,
        .max_queued = 262144,
        .max_memories = 512,
        .max_shared_bytes = (size_t)sysconf(_SC_PHYS_PAGES) / 4 * (size_t)sysconf(_SC_PAGESIZE),
        .open_backend = og_backend_open,
        .stop_descriptor = -1,
        .log = stderr,
    };
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static size_t count_cores(void)
{
    cpu_set_t cores;

    if (sched_getaffinity(0, sizeof(cores), &cores) == 0)
        return CPU_COUNT(&cores);
    return sysconf(_SC_NPROCESSORS_ONLN);
}

static void share_out_descriptors(struct og_service *service)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    size_t usable = limit.rlim_cur - smaller(limit.rlim_cur / 2, RESERVED_DESCRIPTORS);
    service->max_clients = smaller(service->options->max_clients, usable / 3);
    service->wakers.limit = smaller(MAX_WAKERS, usable - service->max_clients);

    /* Growing the descriptor table takes milliseconds once a process has threads, so do it now. */
    int highest = fcntl(service->listener.socket, F_DUPFD_CLOEXEC,
                        (int)smaller(limit.rlim_cur, PREPARED_DESCRIPTORS) - 1);
    if (highest >= 0)
        close(highest);
}

static bool set_up(struct og_service *service, size_t cores)
{
    const struct og_service_options *options = service->options;

    service->started_ns = service->now_ns = og_now_ns();
    service->news.stuck_at_ns = OG_NO_DEADLINE;
    for (size_t i = 0; i < OG_CONNECTION_STAGES; i++)
        TAILQ_INIT(&service->connections[i]);
    TAILQ_INIT(&service->watched);
    share_out_descriptors(service);
    og_access_init(&service->access, options->groups, options->group_count);
    og_scheduler_init(&service->scheduler);
    og_aes_init(&service->aes);
    og_delivery_start(&service->delivery,
                      options->delivery_threads >= 0
                          ? (size_t)options->delivery_threads
                          : smaller(cores / CORES_PER_DELIVERY_THREAD, USUAL_DELIVERY_THREADS));

    service->closer.pipe = -1;
    service->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (service->epoll < 0 || !og_closer_start(&service->closer) ||
        !og_queue_init(&service->queue, options->max_queued))
        return false;
    service->device = og_device_start(options);
    service->memories = (struct og_memories){.device = service->device,
                                             .count.limit = options->max_memories,
                                             .max_bytes = options->max_shared_bytes,
                                             .limits_users = options->group_count > 0};
    return service->device != NULL && og_keys_init(&service->keys, service->device,
                                                   options->max_keys, options->group_count > 0);
}

/* False if the device thread could not be stopped. */
static bool tear_down(struct og_service *service)
{
    struct og_unfinished unfinished;

    /* First, so that a successor can start while the device closes. */
    og_listener_close(&service->listener);
    og_scheduler_abandon(service, &unfinished);
    og_aes_abandon(service, &unfinished);
    og_connections_hang_up_all(service);
    og_connections_tidy(service);
    og_keys_forget_all(&service->keys);
    og_delivery_stop(&service->delivery);
    og_closer_stop(&service->closer);
    bool stopped = service->device == NULL || og_device_stop(service->device, &unfinished);

    og_keys_free(&service->keys);
    og_queue_free(&service->queue);
    og_scheduler_free(&service->scheduler);
    if (service->epoll >= 0)
        close(service->epoll);
    return stopped;
}

enum og_service_end og_service_run(const struct og_service_options *options)
{
    struct og_service service = {.options = options};
    enum og_service_end end = OG_END_FAILED;
    size_t cores = count_cores();

    if (!og_listener_open(&service.listener, options->socket, options->group_count > 0)) {
        if (errno == EADDRINUSE)
            return OG_END_SOCKET_TAKEN;
        og_log(options->log, "cannot listen on %s: %s", options->socket,
               errno == ENOTSOCK ? "a file that is not a socket is in the way" : strerror(errno));
        return OG_END_FAILED;
    }
    if (set_up(&service, cores)) {
        og_log(options->log, "listening on %s, with room for %zu clients and %zu wakers",
               options->socket, service.max_clients, service.wakers.limit);
        og_secret_lock_stack();
        end = og_loop_run(&service, cores);
    } else {
        og_log(options->log, "cannot start: %s", strerror(errno));
    }
    if (!tear_down(&service) && end == OG_END_STOPPED)
        end = OG_END_STOPPED_IN_DRIVER;
    og_log(options->log, end == OG_END_DEVICE_STUCK ? "the device does not close" : "stopped");
    return end;
}
