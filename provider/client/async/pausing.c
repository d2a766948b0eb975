#include "client/async/pausing.h"

#include <errno.h>
#include <stdlib.h>

#include "base/wait.h"
#include "client/state.h"

/* A pause that reaches an event loop includes a system call or two, of about 0.5 us each. */
#define INSTANT_NS (2 * OG_NS_PER_US)

enum {
    /* This many instant returns in a row, and pausing may have been blocked. */
    SUSPICIOUS_RETURNS = 256,
    FIRE_PATIENCE_MS = 50,
};

/* One operation's pauses. */
struct wait {
    struct og_job *job;
    struct og_paused_job *paused;
    uint64_t now_ns;
    unsigned pauses, instant_returns;
    bool asked;    /* whether pausing is blocked */
    bool detached; /* the wait context no longer holds the waker */
};

static void abandon_paused_jobs(struct og_waker *waker, const void *context)
{
    /* Evicting sets the timer, unless this has found it lost. */
    og_waker_is_intact(waker);
    for (struct og_paused_job *each = og_paused_jobs_evict(waker, context), *next; each != NULL;
         each = next) {
        next = each->next;
        og_operation_abandon(&each->sent);
        waker->client->counters.abandoned_jobs++;
        free(each);
    }
}

void og_waker_detach(struct og_waker *waker, const void *context)
{
    int hosts_errno = errno;

    if (!og_waker_is_inherited(waker))
        abandon_paused_jobs(waker, context);
    og_waker_leave(waker);
    errno = hosts_errno;
}

void og_job_find_waker(struct og_job *job, struct og_client *client)
{
    job->context = job->pauser->context();
    job->waker = job->pauser->find(job->context, client);
    bool inherited = job->waker != NULL && og_waker_is_inherited(job->waker);
    if (job->waker == NULL || (!inherited && og_waker_is_intact(job->waker)))
        return;

    /* Where several jobs use one wait context, the others still need the waker. */
    if (inherited || !og_paused_jobs_include(job->waker, job->context)) {
        job->pauser->withdraw(job->context, client);
        og_waker_detach(job->waker, job->context);
    }
    job->waker = NULL;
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
static bool expects_fire(struct og_device_operation *sent)
{
    uint8_t *unused = NULL;

    return sent->call.given_up == OG_CPU_NONE &&
           og_call_result(&sent->call, 0, &unused) != OG_CPU_QUEUE_FULL;
}

static void block_instead(struct wait *wait)
{
    struct og_waker *waker = wait->job->waker;
    struct og_device_operation *sent = &wait->paused->sent;

    if (!og_call_is_answered(&sent->call))
        og_paused_job_postpone(waker, wait->paused);
    og_operation_block(sent);
    wait->now_ns = og_now_ns();
    if (og_paused_job_leave(waker, wait->paused, expects_fire(sent)))
        return;
    if (!og_timer_has_fired(waker->fd, FIRE_PATIENCE_MS))
        og_waker_recall(waker);
    og_paused_job_leave(waker, wait->paused, false);
}

/* Returns with the request settled and its job off the waker, or with all three inherited. */
static void pause_until_settled(struct wait *wait)
{
    struct og_waker *waker = wait->job->waker;
    struct og_paused_job *paused = wait->paused;
    struct og_device_operation *sent = &paused->sent;

    if (sent->call.given_up != OG_CPU_NONE) {
        og_paused_job_leave(waker, paused, false);
        return;
    }
    while (pause_once(wait)) {
        if (og_call_is_inherited(&sent->call))
            return;
        if (!og_waker_is_intact(waker))
            break;
        if (!og_call_poll(&sent->call, wait->now_ns))
            og_paused_job_stay(waker, paused);
        else if (og_paused_job_leave(waker, paused, expects_fire(sent)))
            return;
    }
    block_instead(wait);
}

static enum og_cpu_reason finish(struct wait *wait, uint8_t *output)
{
    struct og_device_operation *sent = &wait->paused->sent;

    if (og_call_is_inherited(&sent->call))
        return OG_CPU_NO_SERVICE;
    if (!expects_fire(sent))
        og_waker_recall(wait->job->waker);
    return og_operation_finish(sent, output, wait->now_ns);
}

enum og_cpu_reason og_job_run(struct og_job *job, struct og_device_operation *sent,
                              const uint8_t *input, uint8_t *output)
{
    struct wait wait = {job, malloc(sizeof(struct og_paused_job)), .now_ns = sent->call.started_ns};

    if (wait.paused == NULL) {
        og_operation_abandon(sent);
        return OG_CPU_NO_RESOURCES;
    }
    wait.paused->sent = *sent;
    wait.paused->context = job->context;
    og_paused_job_join(job->waker, wait.paused);
    og_operation_publish(&wait.paused->sent, input);
    pause_until_settled(&wait);

    enum og_cpu_reason outcome = finish(&wait, output);
    free(wait.paused);
    if (wait.detached)
        og_waker_detach(job->waker, job->context);
    return outcome;
}
