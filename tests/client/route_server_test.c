/* The decision in a server of several event loops, driven by a simulated clock. */
#include <stdio.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/policy/route.h"
#include "tests/support/suite.h"

#define US OG_NS_PER_US
#define MS OG_NS_PER_MS
#define SECOND OG_NS_PER_S
/* The rest of a handshake: half before the signature, and half after it. */
#define HOST_NS (380 * US)

enum {
    WORKERS = 8,
    CLIENTS = 512,
    SEEDS = 3,
    OVERLOAD_PERCENT = 10000,
};

/* With both, a lone signature is quicker on the CPU. */
struct machine {
    uint64_t cpu_ns;
    uint64_t device_ns; /* the shortest round trip */
    uint64_t round_ns;  /* the device starts work only at multiples of this */
};

static const struct machine shared_gpu = {2400 * US, 1500 * US, 13 * MS};
static const struct machine distant_relay = {420 * US, 1300 * US, 1};
static const struct machine *const machines[] = {&shared_gpu, &distant_relay};

struct worker {
    struct og_route route;
    uint64_t now_ns, signed_ns;
    unsigned in_flight;
};

/* Each connection goes to a worker at random, as under SO_REUSEPORT. */
struct client {
    struct worker *worker;
    uint64_t ready_ns;
    struct og_device_sample trip; /* all zeros unless its job is paused */
};

static struct server {
    const struct machine *machine;
    uint64_t now_ns, seed;
    uint64_t pause_ns; /* a client's mean time between connections */
    uint64_t signatures[2];
    struct worker workers[WORKERS];
    struct client clients[CLIENTS];
} server;

static uint64_t random_below(uint64_t limit)
{
    return og_test_random(&server.seed) % limit;
}

static void connect_later(struct client *client, uint64_t now_ns)
{
    *client = (struct client){.worker = &server.workers[random_below(WORKERS)]};
    client->ready_ns = now_ns + random_below(2 * server.pause_ns);
}

/* In percent of what the workers can do without the device, or as near as the clients get. */
static void offer_load(unsigned percent)
{
    server.pause_ns = (server.machine->cpu_ns + HOST_NS) * CLIENTS / WORKERS * 100 / percent;
    for (size_t i = 0; i < CLIENTS; i++)
        if (server.clients[i].trip.started_ns == 0)
            connect_later(&server.clients[i], server.now_ns);
}

static void restart(const struct machine *machine, uint64_t seed)
{
    server = (struct server){.machine = machine, .now_ns = SECOND, .seed = seed};
}

static void finish_handshake(struct client *client, enum og_side side)
{
    server.signatures[side]++;
    client->worker->now_ns += HOST_NS / 2;
    connect_later(client, client->worker->now_ns);
}

static void begin_handshake(struct client *client)
{
    const struct machine *machine = server.machine;
    struct worker *worker = client->worker;
    const uint64_t now_ns = worker->now_ns += HOST_NS / 2;

    if (og_route_choose(&worker->route, now_ns) == OG_SIDE_DEVICE) {
        client->ready_ns =
            (now_ns / machine->round_ns + 1) * machine->round_ns + machine->device_ns;
        client->trip = (struct og_device_sample){.started_ns = now_ns,
                                                 .predicted_ns = client->ready_ns - now_ns,
                                                 .in_flight = ++worker->in_flight};
        worker->signed_ns = 0;
        return;
    }
    worker->now_ns += machine->cpu_ns * (95 + random_below(11)) / 100;
    const struct og_cpu_sample sample = {
        .started_ns = now_ns,
        .finished_ns = worker->now_ns,
        .weight = 1,
        .gap_ns = worker->signed_ns != 0 ? now_ns - worker->signed_ns : 0,
        .may_pause = true,
    };
    og_route_add_cpu(&worker->route, &sample);
    worker->signed_ns = worker->now_ns;
    finish_handshake(client, OG_SIDE_CPU);
}

static void resume_handshake(struct client *client)
{
    struct worker *worker = client->worker;

    client->trip.finished_ns = worker->now_ns;
    client->trip.in_flight = og_max(client->trip.in_flight, worker->in_flight);
    worker->in_flight--;
    og_route_add_device(&worker->route, &client->trip);
    finish_handshake(client, OG_SIDE_DEVICE);
}

static uint64_t turn_ns(const struct client *client)
{
    return og_max(client->ready_ns, client->worker->now_ns);
}

/* A worker takes its events in the order in which they came. */
static struct client *next_client(void)
{
    struct client *first[WORKERS] = {0}, *next = NULL;

    for (struct client *client = server.clients; client < server.clients + CLIENTS; client++) {
        struct client **known = &first[client->worker - server.workers];
        if (*known == NULL || client->ready_ns < (*known)->ready_ns)
            *known = client;
    }
    for (size_t i = 0; i < WORKERS; i++)
        if (first[i] != NULL && (next == NULL || turn_ns(first[i]) < turn_ns(next)))
            next = first[i];
    return next;
}

/* Returns the handshakes made. */
static uint64_t serve(uint64_t duration_ns)
{
    server.now_ns += duration_ns;
    server.signatures[OG_SIDE_CPU] = server.signatures[OG_SIDE_DEVICE] = 0;
    for (struct client *client; turn_ns(client = next_client()) < server.now_ns;) {
        client->worker->now_ns = turn_ns(client);
        if (client->trip.started_ns == 0)
            begin_handshake(client);
        else
            resume_handshake(client);
    }
    return server.signatures[OG_SIDE_CPU] + server.signatures[OG_SIDE_DEVICE];
}

/* One worker that stays on the CPU collects every client, and holds the rest to its own rate. */
static void a_surge_is_offloaded_within_a_second_whatever_load_came_before(void)
{
    static const unsigned percents[] = {5, 20, 50, 70, 90};
    const uint64_t span_ns = SECOND / 4, most = WORKERS * span_ns / HOST_NS;

    for (size_t i = 0; i < OG_COUNT(machines) * OG_COUNT(percents) * SEEDS; i++) {
        const unsigned percent = percents[i / OG_COUNT(machines) % OG_COUNT(percents)];
        restart(machines[i % OG_COUNT(machines)], i);
        offer_load(percent);
        serve(3 * SECOND);
        offer_load(OVERLOAD_PERCENT);
        serve(SECOND);
        const uint64_t handshakes = serve(span_ns);
        if (handshakes * 10 < most * 9)
            printf("\ncase %zu, after %u%%: %lu of %lu", i, percent, handshakes, most);
        CU_ASSERT(handshakes * 10 >= most * 9);
    }
}

static void a_steady_light_load_keeps_trials_out_of_the_99th_percentile(void)
{
    for (size_t i = 0; i < OG_COUNT(machines); i++) {
        restart(machines[i], i);
        offer_load(10);
        const uint64_t handshakes = serve(60 * SECOND);
        CU_ASSERT(server.signatures[OG_SIDE_DEVICE] > 0);
        CU_ASSERT(server.signatures[OG_SIDE_DEVICE] * 100 < handshakes);
    }
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(a_surge_is_offloaded_within_a_second_whatever_load_came_before),
        OG_TEST(a_steady_light_load_keeps_trials_out_of_the_99th_percentile),
    };

    return og_test_main("client route in a server", tests, OG_COUNT(tests));
}
