#include "client/async/paused_jobs.h"

#include <sys/timerfd.h>

#include "base/bounds.h"
#include "base/wait.h"

/* Under a tenth of the shortest deadline. */
#define TICK_NS (4 * OG_NS_PER_MS)
#define DAY_NS (86400 * OG_NS_PER_S)

enum {
    DISARMED = 0,
    AT_ONCE = 1,
};

static void set_timer(struct og_waker *waker, uint64_t at_ns)
{
    struct itimerspec setting = {.it_value = og_timespec(at_ns)};

    waker->armed_ns = at_ns;
    /* This also makes the descriptor unreadable. */
    if (!waker->lost && timerfd_settime(waker->fd, TFD_TIMER_ABSTIME, &setting, NULL) != 0)
        waker->lost = true;
}

static bool is_readable(const struct og_waker *waker)
{
    return waker->lost || og_timer_has_fired(waker->fd, 0);
}

static bool is_armed(const struct og_waker *waker)
{
    struct itimerspec left;

    return timerfd_gettime(waker->fd, &left) == 0 &&
           (left.it_value.tv_sec != 0 || left.it_value.tv_nsec != 0);
}

/* Setting the timer may wipe out the service's fire, so answers are looked for afterwards. */
static void reset_timer(struct og_waker *waker)
{
    uint64_t earliest_ns = OG_NO_DEADLINE;

    waker->turns_left = 0;
    for (const struct og_paused_job *each = waker->paused_jobs; each != NULL; each = each->next) {
        earliest_ns = og_min(earliest_ns, each->wake_ns);
        waker->turns_left++;
    }
    set_timer(waker, earliest_ns == OG_NO_DEADLINE ? DISARMED : earliest_ns);
    for (const struct og_paused_job *each = waker->paused_jobs; each != NULL; each = each->next) {
        if (og_call_is_answered(&each->sent.call)) {
            set_timer(waker, AT_ONCE);
            return;
        }
    }
}

/* A host resumes every job on a readable descriptor, so one reset in each round is enough. */
static bool round_is_over(struct og_waker *waker)
{
    if (waker->turns_left > 0)
        waker->turns_left--;
    return waker->turns_left == 0;
}

static void unlink_job(struct og_paused_job *paused)
{
    *paused->link = paused->next;
    if (paused->next != NULL)
        paused->next->link = paused->link;
}

/* Rounded up, or jobs that share a descriptor would each wake all the others at its own time. */
static uint64_t wake_time(const struct og_paused_job *paused)
{
    return (paused->sent.call.next_poll_ns / TICK_NS + 1) * TICK_NS;
}

void og_paused_job_join(struct og_waker *waker, struct og_paused_job *paused)
{
    pthread_mutex_lock(&waker->mutex);
    paused->wake_ns = wake_time(paused);
    paused->next = waker->paused_jobs;
    paused->link = &waker->paused_jobs;
    waker->paused_jobs = paused;
    if (paused->next != NULL)
        paused->next->link = &paused->next;
    if (paused->next == NULL || paused->wake_ns < waker->armed_ns)
        reset_timer(waker);
    pthread_mutex_unlock(&waker->mutex);
}

void og_paused_job_stay(struct og_waker *waker, struct og_paused_job *paused)
{
    pthread_mutex_lock(&waker->mutex);
    paused->wake_ns = wake_time(paused);
    /* A timer that has gone off and is unreadable has been read by the host. */
    if (round_is_over(waker) && (is_readable(waker) || !is_armed(waker)))
        reset_timer(waker);
    pthread_mutex_unlock(&waker->mutex);
}

void og_paused_job_postpone(struct og_waker *waker, struct og_paused_job *paused)
{
    pthread_mutex_lock(&waker->mutex);
    paused->wake_ns += DAY_NS;
    reset_timer(waker);
    pthread_mutex_unlock(&waker->mutex);
}

bool og_paused_job_leave(struct og_waker *waker, struct og_paused_job *paused, bool expects_fire)
{
    pthread_mutex_lock(&waker->mutex);
    bool last = waker->paused_jobs == paused && paused->next == NULL;
    bool leaves = !last || !expects_fire || is_readable(waker) || !is_armed(waker);

    if (leaves) {
        unlink_job(paused);
        if (round_is_over(waker) || last)
            reset_timer(waker);
    }
    pthread_mutex_unlock(&waker->mutex);
    return leaves;
}

bool og_paused_jobs_include(struct og_waker *waker, const void *context)
{
    bool found = false;

    pthread_mutex_lock(&waker->mutex);
    for (const struct og_paused_job *each = waker->paused_jobs; each != NULL; each = each->next)
        found = found || each->context == context;
    pthread_mutex_unlock(&waker->mutex);
    return found;
}

struct og_paused_job *og_paused_jobs_evict(struct og_waker *waker, const void *context)
{
    struct og_paused_job *evicted = NULL;

    pthread_mutex_lock(&waker->mutex);
    for (struct og_paused_job *each = waker->paused_jobs, *next; each != NULL; each = next) {
        next = each->next;
        if (each->context == context) {
            unlink_job(each);
            each->next = evicted;
            evicted = each;
        }
    }
    if (evicted != NULL)
        reset_timer(waker);
    pthread_mutex_unlock(&waker->mutex);
    return evicted;
}
