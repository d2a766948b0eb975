#include "service/loop.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "protocol/names.h"
#include "service/gateway/gateway.h"
#include "service/peers/connections.h"
#include "service/peers/departures.h"
#include "service/peers/messages.h"
#include "service/peers/request_ring.h"
#include "service/relay/relay.h"
#include "service/schedule/scheduler.h"
#include "service/status/log.h"

/* While busy: how often sockets are looked at, and predictions renewed. */
#define EVENTS_NS (10 * OG_NS_PER_US)
#define REVIEW_NS (500 * OG_NS_PER_US)
/* Empty looks that a sleeping relay makes for a lone signature: 2 at 10 us, 0.01 at this. */
#define EVENTS_BETWEEN_SLEEPS_NS (50 * OG_NS_PER_US)
/* How long spinning goes on after the last work, with nothing or something on the device. */
#define IDLE_SPIN_NS OG_NS_PER_MS
#define BUSY_SPIN_NS (50 * OG_NS_PER_MS)
#define SHORTEST_NAP_NS (30 * OG_NS_PER_US)
#define LONGEST_NAP_NS OG_NS_PER_MS
/* Between looks at whether a full round has gathered for a shared device. */
#define RESTING_NAP_NS (500 * OG_NS_PER_US)
/* How long an empty ring stays watched. Each costs a cache miss per turn once there are many. */
#define QUIET_NS (20 * OG_NS_PER_MS)
#define SHORT_QUIET_NS OG_NS_PER_MS

enum {
    MANY_RINGS = 128,
    EVENTS_PER_TURN = 32,
    CORES_TO_SPIN = 4,
};

struct loop {
    struct og_service *service;
    size_t cores;
    bool would_spin; /* given the options and the device */
    bool spins;
    bool stopping;
    uint64_t worked_ns;
    uint64_t events_ns;
    uint64_t reviewed_ns;
    uint64_t used_ns; /* when there last was a client */
    /* Reported by a sleep. They are handled before anything else, so their sources still exist. */
    int event_count;
    struct epoll_event events[EVENTS_PER_TURN];
};

static void log_state(const struct og_service *service)
{
    const struct og_device_state *current = &service->device_state;
    FILE *log = service->options->log;

    if (current->backend == NULL || current->state != OG_SERVICE_READY)
        og_log(log, "%s: %s", og_service_state_name(current->state), current->note);
    else if (current->note[0] == '\0')
        og_log(log, "ready: %s on %s", current->backend->name, current->backend->device);
    else
        og_log(log, "ready: %s on %s (%s)", current->backend->name, current->backend->device,
               current->note);
}

static void read_device_state(struct loop *loop)
{
    struct og_service *service = loop->service;
    enum og_waiting waiting = service->options->waiting;
    struct og_device_state before = service->device_state;

    og_device_read_state(service->device, &service->device_state);
    if (service->relay != NULL)
        og_relay_describe(service->relay, &service->device_state);
    if (service->device_state.state == before.state &&
        strcmp(service->device_state.note, before.note) == 0)
        return;
    const struct og_backend *backend = service->device_state.backend;
    loop->would_spin =
        backend != NULL &&
        (waiting == OG_WAITING_AUTO ? !backend->device_is_cpu && loop->cores >= CORES_TO_SPIN
                                    : waiting == OG_WAITING_SPIN);
    log_state(service);
    og_connections_announce(service);
}

static void reopen_device(struct loop *loop, const char *failure)
{
    struct og_service *service = loop->service;
    struct og_unfinished unfinished;
    char why[OG_NOTE_BYTES];

    snprintf(why, sizeof(why), "the device failed: %.255s", failure);
    service->counters.device_failures++;
    og_scheduler_abandon(service, &unfinished);
    og_aes_abandon(service, &unfinished);
    og_keys_forget_all(&service->keys);
    service->sharing = (struct og_sharing){0};
    og_device_reopen(service->device, &unfinished, why);
    /* Passes through STARTING even if the device is back before its state is read. */
    service->device_state.state = OG_SERVICE_STARTING;
    service->device_state.backend = NULL;
    memcpy(service->device_state.note, why, sizeof(why));
    log_state(service);
    og_connections_announce(service);
    read_device_state(loop);
}

static void handle_device_event(struct loop *loop)
{
    struct og_service *service = loop->service;

    read_device_state(loop);
    og_memories_collect(&service->memories);
    if (!og_keys_collect_loads(&service->keys) && service->device_state.backend != NULL)
        reopen_device(loop, "it could not set up a key");
}

static void adopt_relay(struct og_service *service)
{
    struct og_arrival arrival;

    if (og_gateway_take_arrival(service->gateway, &arrival))
        og_connections_adopt_relay(service, arrival.socket, arrival.user);
}

static void fetch_events(struct loop *loop, int timeout_ms)
{
    loop->event_count = epoll_wait(loop->service->epoll, loop->events, EVENTS_PER_TURN, timeout_ms);
}

/* A loop that does not spin is about to sleep, which is itself a look at the sockets. */
static bool should_look_at_sockets(const struct loop *loop)
{
    const struct og_service *service = loop->service;
    uint64_t since_ns = service->now_ns - loop->events_ns;

    if (!loop->spins)
        return since_ns >= EVENTS_BETWEEN_SLEEPS_NS;
    return since_ns >= EVENTS_NS ||
           (service->relay != NULL && service->scheduler.running_count > 0);
}

static void handle_events(struct loop *loop)
{
    struct og_service *service = loop->service;

    if (loop->event_count <= 0)
        fetch_events(loop, 0);
    loop->events_ns = service->now_ns;
    for (int i = 0; i < loop->event_count; i++) {
        const struct epoll_event *event = &loop->events[i];
        void *source = event->data.ptr;
        if (source == loop)
            loop->stopping = true;
        else if (source == service->options->listeners)
            og_connections_accept(service);
        else if (source == &service->owners)
            og_departures_collect(service);
        else if (source == service->device)
            handle_device_event(loop);
        else if (source == service->gateway)
            adopt_relay(service);
        else if (service->relay == NULL ||
                 !og_relay_take_event(service->relay, event, service->now_ns))
            og_messages_read(service, source);
    }
    loop->event_count = 0;
    if (service->gives_way && !loop->stopping) {
        og_log(service->options->log, "making way for a service that another program starts");
        loop->stopping = true;
    }
}

/* True if any request moved. */
static bool do_work(struct loop *loop)
{
    struct og_service *service = loop->service;
    const char *failure = NULL;

    /* Before the poll, because no event will announce the answers that a review reads. */
    if (service->relay != NULL && service->now_ns >= service->relay->review_ns &&
        og_relay_review(service->relay, service->now_ns))
        handle_device_event(loop);
    bool worked = og_scheduler_poll(service, &failure);
    worked |= og_aes_poll(service, &failure);
    if (failure != NULL)
        reopen_device(loop, failure);
    worked |= og_rings_scan(service);
    if (og_sharing_allows_launch(service))
        worked |= og_scheduler_launch(service);
    worked |= og_aes_launch(service);
    return worked;
}

/* Returns when something next falls due that no descriptor will announce. */
static uint64_t review(struct loop *loop, uint64_t quiet_ns)
{
    struct og_service *service = loop->service;
    uint64_t idle_exit_ns = service->options->idle_exit_ns;

    loop->reviewed_ns = service->now_ns;
    og_core_demand_count_callers(&service->core_demand, &service->connections[OG_PEER_SERVING],
                                 loop->cores, service->now_ns);
    og_rings_review(service, quiet_ns);
    uint64_t due_ns = og_min(og_departures_sweep(service), service->device_state.restart_at_ns);
    due_ns = og_min(due_ns, og_connections_expire(service));
    if (service->relay != NULL)
        due_ns = og_min(due_ns, service->relay->review_ns);
    if (idle_exit_ns == 0 || service->connection_counts[OG_PEER_SERVING] > 0)
        return due_ns;
    if (service->now_ns - loop->used_ns < idle_exit_ns)
        return og_min(due_ns, loop->used_ns + idle_exit_ns);
    if (service->connection_counts[OG_PEER_GREETING] == 0 && !loop->stopping) {
        og_log(service->options->log, "idle");
        loop->stopping = true;
    }
    return due_ns;
}

static void sleep_until(struct loop *loop, uint64_t deadline_ns)
{
    struct og_service *service = loop->service;
    struct pollfd events = {.fd = service->epoll, .events = POLLIN};
    const struct timespec timeout = og_timespec(deadline_ns - og_min(deadline_ns, service->now_ns));

    service->core_demand.last_turn_ns = 0;
    /* epoll_wait counts in milliseconds. */
    if (!loop->stopping && ppoll(&events, 1, deadline_ns == OG_NO_DEADLINE ? NULL : &timeout, NULL))
        loop->events_ns = 0;
}

/* Up to a millisecond longer than sleep_until, and with one system call fewer. */
static void sleep_until_about(struct loop *loop, uint64_t deadline_ns)
{
    struct og_service *service = loop->service;
    uint64_t left_ns = og_min(og_excess(deadline_ns, service->now_ns), INT_MAX * OG_NS_PER_MS);

    service->core_demand.last_turn_ns = 0;
    if (!loop->stopping)
        fetch_events(loop, (int)((left_ns + OG_NS_PER_MS - 1) / OG_NS_PER_MS));
}

/* False if there was no telling how long nothing will happen. */
static bool sleep_while_nothing_is_due(struct loop *loop)
{
    struct og_service *service = loop->service;
    const struct og_sharing *sharing = &service->sharing;

    if (service->options->waiting == OG_WAITING_SPIN)
        return false;
    if (sharing->is_shared && service->now_ns < sharing->rest_until_ns &&
        service->scheduler.busy_count + service->aes.tasks.used == 0) {
        sleep_until(loop, og_min(sharing->rest_until_ns, service->now_ns + RESTING_NAP_NS));
        return true;
    }
    uint64_t wake_ns = og_timed_sleep_begin(service);
    if (wake_ns != 0) {
        sleep_until(loop, wake_ns);
        og_timed_sleep_end(service, wake_ns, og_now_ns());
    }
    return wake_ns != 0;
}

/*
 * An upstream's answer arrives on a socket, so a relay can sleep until then. Waking is most of its
 * cost. So one that is told to nap takes a client's further requests when an answer wakes it.
 */
static bool sleep_until_upstream_answers(struct loop *loop)
{
    struct og_service *service = loop->service;

    if (service->relay == NULL || loop->spins || service->watched.count > MANY_RINGS ||
        service->queue.budget.used > 0 ||
        service->scheduler.busy_count > service->scheduler.running_count)
        return false;
    const bool naps = service->options->waiting == OG_WAITING_NAP;
    if (og_watch_list_ask_for_doorbells(&service->watched, naps))
        sleep_until_about(loop,
                          naps ? service->now_ns + LONGEST_NAP_NS : service->relay->review_ns);
    og_watch_list_decline_doorbells(&service->watched);
    return true;
}

static void wait_for_work(struct loop *loop)
{
    struct og_service *service = loop->service;
    bool busy = service->scheduler.busy_count > 0 || service->queue.budget.used > 0 ||
                service->aes.tasks.used > 0;
    uint64_t waited_ns = service->now_ns - loop->worked_ns;

    if (busy && (sleep_until_upstream_answers(loop) || sleep_while_nothing_is_due(loop)))
        return;
    if (loop->spins && waited_ns < (busy ? BUSY_SPIN_NS : IDLE_SPIN_NS)) {
        og_cpu_relax();
    } else if (busy) {
        /* Naps grow with the wait, which makes an answer at most an eighth later. */
        sleep_until(loop,
                    service->now_ns + og_min(SHORTEST_NAP_NS + waited_ns / 8, LONGEST_NAP_NS));
    } else {
        uint64_t due_ns = review(loop, 0);
        if (service->watched.count == 0)
            sleep_until_about(loop, due_ns);
    }
}

static bool listen_to(const struct og_service *service, int descriptor, void *source)
{
    struct epoll_event interest = {.events = EPOLLIN, .data.ptr = source};

    return epoll_ctl(service->epoll, EPOLL_CTL_ADD, descriptor, &interest) == 0;
}

static void choose_waiting(struct loop *loop)
{
    struct og_service *service = loop->service;
    bool spins = loop->would_spin &&
                 (service->options->waiting == OG_WAITING_SPIN ||
                  og_core_demand_allows_spinning(&service->core_demand, service->now_ns));

    if (spins != loop->spins)
        atomic_store(&service->delivery.may_spin, spins);
    loop->spins = spins;
}

static void turn(struct loop *loop)
{
    struct og_service *service = loop->service;
    uint64_t before_us = service->now_ns / OG_NS_PER_US;

    service->now_ns = og_now_ns();
    choose_waiting(loop);
    /* Depth times time is the sum of all waits, so no request needs a time stamp. */
    service->counters.queue_wait_us +=
        service->queue.budget.used * (service->now_ns / OG_NS_PER_US - before_us);
    if (service->connection_counts[OG_PEER_SERVING] > 0)
        loop->used_ns = service->now_ns;
    if (loop->event_count > 0 || should_look_at_sockets(loop))
        handle_events(loop);
    bool worked = do_work(loop);
    if (service->now_ns - loop->reviewed_ns >= REVIEW_NS)
        review(loop, service->watched.count > MANY_RINGS ? SHORT_QUIET_NS : QUIET_NS);
    if (worked)
        loop->worked_ns = service->now_ns;
    else
        wait_for_work(loop);
}

enum og_service_end og_loop_run(struct og_service *service, size_t cores)
{
    struct loop loop = {.service = service, .cores = cores, .used_ns = service->now_ns};
    struct og_listeners *listeners = service->options->listeners;
    bool listens = true;

    for (size_t i = 0; i < listeners->count; i++)
        listens = listens && listen_to(service, listeners->each[i].socket, listeners);
    if (service->gateway != NULL)
        listens = listens && listen_to(service, service->gateway->arrivals[0], service->gateway);
    if (!listens || !listen_to(service, service->options->stop_descriptor, &loop) ||
        !listen_to(service, service->owners, &service->owners) ||
        !listen_to(service, og_device_descriptor(service->device), service->device)) {
        og_log(service->options->log, "cannot watch descriptors: %s", strerror(errno));
        return OG_END_FAILED;
    }
    service->core_demand.is_relay = service->relay != NULL;
    /* The usual slack is longer than a nap. */
    prctl(PR_SET_TIMERSLACK, (unsigned long)OG_NS_PER_US);
    while (!loop.stopping) {
        turn(&loop);
        if (service->now_ns < service->device_state.restart_at_ns)
            continue;
        read_device_state(&loop);
        if (service->now_ns >= service->device_state.restart_at_ns)
            return OG_END_RESTART;
    }
    return OG_END_STOPPED;
}
