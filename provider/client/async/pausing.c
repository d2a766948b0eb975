#include "client/async/pausing.h"

#include <stdlib.h>

#include "base/wait.h"
#include "client/request/blocking.h"

#define INSTANT_NS (2 * OG_NS_PER_US)

enum {
    /* This many instant returns in a row, and pausing may have been blocked. */
    SUSPICIOUS_RETURNS = 256,
    FIRE_PATIENCE_MS = 50,
};

/* One operation's pauses. */
struct wait {
    struct og_job *job;
    struct og_sleeper *sleeper;
    uint64_t now_ns;
    unsigned pauses, instant_returns;
    bool asked;    /* whether pausing is blocked */
    bool detached; /* the wait context no longer holds the waker */
};

void og_job_find_waker(struct og_job *job, struct og_client *client, uint64_t now_ns)
{
    job->context = job->pauser->context();
    job->waker = job->pauser->find(job->context, client);
    bool inherited = job->waker != NULL && og_waker_is_inherited(job->waker);
    job->looping = job->waker != NULL && og_waker_was_just_seen(job->waker, now_ns);
    if (job->waker == NULL || (!inherited && og_waker_is_intact(job->waker, now_ns)))
        return;

    /* Where several jobs use one wait context, the others still need the waker. */
    if (inherited || !og_sleepers_include(job->waker, job->context)) {
        job->pauser->withdraw(job->context, client);
        og_waker_detach(job->waker, job->context);
    }
    job->waker = NULL;
    job->looping = false;
}

bool og_job_attach_waker(struct og_job *job, struct og_client *client, uint64_t now_ns)
{
    struct og_waker *waker = og_waker_acquire(client, now_ns);

    if (waker == NULL)
        return false;
    if (job->pauser->attach(job->context, client, waker->fd, waker))
        job->waker = waker;
    else
        og_waker_detach(waker, job->context);
    job->unannounced = job->waker != NULL;
    return job->waker != NULL;
}

void og_job_drop_unannounced_waker(struct og_job *job)
{
    if (job->unannounced && job->waker != NULL) {
        job->pauser->withdraw(job->context, job->waker->client);
        og_waker_detach(job->waker, job->context);
    }
}

/*
 * A blocked pause looks like a host that resumes the job at once, over and over. Attaching the
 * descriptor anew lets the next pause tell which it is.
 */
static void ask_whether_blocked(struct wait *wait)
{
    const struct og_job *job = wait->job;
    const void *key = job->waker->client;

    wait->asked = true;
    job->pauser->withdraw(job->context, key);
    wait->detached = !job->pauser->attach(job->context, key, job->waker->fd, job->waker);
}

/* False if the job cannot pause after all. */
static bool pause_once(struct wait *wait)
{
    if (wait->instant_returns >= SUSPICIOUS_RETURNS && !wait->asked)
        ask_whether_blocked(wait);

    /* Most operations pause once, and are spared this reading of the clock. */
    uint64_t before_ns = wait->pauses++ == 0 ? wait->now_ns : og_now_ns();
    bool paused = !wait->detached && wait->job->pauser->pause(wait->job->context);

    if (paused)
        wait->job->unannounced = false;
    wait->now_ns = og_now_ns();
    wait->instant_returns = wait->now_ns - before_ns < INSTANT_NS ? wait->instant_returns + 1 : 0;
    return paused;
}

/* The service fires for every request, except one that it turns away for want of the waker. */
static bool expects_fire(const struct og_pending *pending)
{
    return !pending->given_up && pending->slot->answer != OG_ANSWER_QUEUE_FULL;
}

static void block_instead(struct wait *wait)
{
    struct og_waker *waker = wait->job->waker;
    struct og_pending *pending = &wait->sleeper->pending;

    og_sleepers_tidy(pending->client, pending->lane);
    if (!og_slot_is_done(pending->slot))
        og_sleeper_postpone(waker, wait->sleeper);
    og_block_until_settled(pending);
    wait->now_ns = og_now_ns();
    if (og_sleeper_leave(waker, wait->sleeper, expects_fire(pending)))
        return;
    if (!og_timer_has_fired(waker->fd, FIRE_PATIENCE_MS))
        og_waker_recall(waker);
    og_sleeper_leave(waker, wait->sleeper, false);
}

/* A job that loops is spared the system call: it has had no time to close anything. */
static bool waker_survived_pause(struct wait *wait)
{
    struct og_job *job = wait->job;

    if (job->looping && og_slot_is_done(wait->sleeper->pending.slot))
        atomic_store_explicit(&job->waker->seen_intact_ns, wait->now_ns, memory_order_relaxed);
    return og_waker_is_intact(job->waker, wait->now_ns);
}

static bool leave(struct wait *wait)
{
    struct og_waker *waker = wait->job->waker;
    bool fires = expects_fire(&wait->sleeper->pending);

    return (fires && wait->job->looping && og_sleeper_leave_untidy(waker, wait->sleeper)) ||
           og_sleeper_leave(waker, wait->sleeper, fires);
}

/* Returns with the request settled and its sleeper off the waker, or with all three inherited. */
static void pause_until_settled(struct wait *wait)
{
    struct og_waker *waker = wait->job->waker;
    struct og_sleeper *sleeper = wait->sleeper;
    struct og_pending *pending = &sleeper->pending;

    if (pending->given_up) {
        og_sleeper_leave(waker, sleeper, false);
        return;
    }
    while (pause_once(wait)) {
        if (og_pending_is_inherited(pending))
            return;
        og_sleepers_tidy(pending->client, pending->lane);
        if (!waker_survived_pause(wait))
            break;
        if (!og_pending_is_settled(pending, wait->now_ns))
            og_sleeper_stay(waker, sleeper);
        else if (leave(wait))
            return;
    }
    block_instead(wait);
}

static bool finish(struct wait *wait, struct og_pending *pending, uint8_t *output,
                   enum og_cpu_reason *reason)
{
    if (og_pending_is_inherited(pending)) {
        *reason = OG_CPU_NO_SERVICE;
        return false;
    }
    if (!expects_fire(pending))
        og_waker_recall(wait->job->waker);
    return og_pending_finish(pending, output, reason, wait->now_ns);
}

bool og_job_run(struct og_job *job, struct og_pending *pending, const uint8_t *input,
                uint8_t *output, enum og_cpu_reason *reason)
{
    struct wait wait = {job, malloc(sizeof(struct og_sleeper)), .now_ns = pending->started_ns};

    if (wait.sleeper == NULL) {
        og_pending_abandon(pending);
        *reason = OG_CPU_NO_RESOURCES;
        return false;
    }
    *wait.sleeper = (struct og_sleeper){.pending = *pending, .context = job->context};
    og_sleeper_join(job->waker, wait.sleeper);
    og_pending_publish(&wait.sleeper->pending, input);
    pause_until_settled(&wait);

    bool answered = finish(&wait, &wait.sleeper->pending, output, reason);
    free(wait.sleeper);
    if (wait.detached)
        og_waker_detach(job->waker, job->context);
    return answered;
}
