#include "service/schedule/sharing.h"

#include "base/wait.h"
#include "service/state.h"

/* A ping takes 10 us on an idle card, and waits for a neighbour's turn of about 2 ms. */
#define SLOW_PING_NS (250 * OG_NS_PER_US)
/* Each delays one batch by a few microseconds. */
#define PING_INTERVAL_NS (10 * OG_NS_PER_MS)
/* Long enough to launch all that has gathered. */
#define LAUNCHING_NS (60 * OG_NS_PER_US)
/* The two switches between processes, which the time of a round leaves out. */
#define SWITCHING_NS (100 * OG_NS_PER_US)
/*
 * Leaves an H100's neighbour four fifths of the card beside nginx with RSA-4096, and is well within
 * the clients' shortest deadline.
 */
#define LONGEST_REST_NS (13500 * OG_NS_PER_US)

enum {
    /* A desktop's short bursts do not make a card shared, and a neighbour's pause does not free it.
     */
    LAST_EIGHT = 0xff,
    FEWEST_SLOW_OF_EIGHT = 6,
    LAST_FOUR = 0xf,

    REST_PER_ROUND = 12,
    /* This many keep the whole card busy, so waiting for more would save the neighbour nothing. */
    FULL_ROUND = 2048,
};

static void judge_ping(struct og_sharing *sharing, bool slow)
{
    sharing->slow_pings = sharing->slow_pings << 1 | slow;
    if (sharing->is_shared)
        sharing->is_shared = (sharing->slow_pings & LAST_FOUR) != 0;
    else
        sharing->is_shared =
            __builtin_popcount(sharing->slow_pings & LAST_EIGHT) >= FEWEST_SLOW_OF_EIGHT;
}

/* Only the time for which it was seen to be out counts, so that a late look makes none slow. */
static void look_for_ping(struct og_sharing *sharing, struct og_backend *backend, uint64_t now_ns)
{
    if (!backend->ping->has_returned(backend)) {
        sharing->ping_seen_out_ns = now_ns;
        return;
    }
    bool slow = sharing->ping_seen_out_ns >= sharing->pinged_ns + SLOW_PING_NS;
    judge_ping(sharing, slow);
    sharing->next_ping_ns = now_ns + (slow ? 0 : PING_INTERVAL_NS);
    sharing->round_began_ns = now_ns;
    sharing->ping_seen_out_ns = 0;
}

static void end_round(struct og_sharing *sharing, uint64_t now_ns)
{
    uint64_t rest_ns = (now_ns - sharing->round_began_ns + SWITCHING_NS) * REST_PER_ROUND;

    sharing->rest_ns = rest_ns < LONGEST_REST_NS ? rest_ns : LONGEST_REST_NS;
    /* Uneven, or every ping might come just as a turn of the neighbour's ends, and look quick. */
    sharing->rest_until_ns = now_ns + sharing->rest_ns - now_ns * 7919 % (sharing->rest_ns / 4);
    sharing->round_began_ns = 0;
}

static void send_ping(struct og_sharing *sharing, struct og_backend *backend)
{
    backend->ping->send(backend);
    /* Read afresh: time in the driver, or without a core, is not the neighbour's doing. */
    sharing->pinged_ns = sharing->ping_seen_out_ns = og_now_ns();
}

bool og_sharing_allows_launch(struct og_service *service)
{
    struct og_sharing *sharing = &service->sharing;
    struct og_backend *backend = service->device_state.backend;
    const uint64_t now_ns = service->now_ns;
    const size_t queued = service->queue.budget.used;
    const bool idle = service->scheduler.running_count == 0;

    if (backend == NULL || backend->ping == NULL)
        return true;
    if (sharing->ping_seen_out_ns != 0)
        look_for_ping(sharing, backend, now_ns);
    /* What is launched before the device turns to us shares that turn. AES takes turns anyway. */
    if (sharing->ping_seen_out_ns != 0 || service->aes.tasks.used > 0)
        return true;
    if (!idle)
        return !sharing->is_shared || queued >= FULL_ROUND ||
               now_ns < sharing->round_began_ns + LAUNCHING_NS;

    if (sharing->round_began_ns != 0)
        end_round(sharing, now_ns);
    if (queued == 0 ||
        (sharing->is_shared && queued < FULL_ROUND && now_ns < sharing->rest_until_ns))
        return false;
    if (sharing->is_shared || now_ns >= sharing->next_ping_ns)
        send_ping(sharing, backend);
    return true;
}
