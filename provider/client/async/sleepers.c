#include "client/async/sleepers.h"

#include <sys/timerfd.h>

#include "base/bounds.h"
#include "base/wait.h"
#include "client/state.h"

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
    for (const struct og_sleeper *each = waker->sleepers; each != NULL; each = each->next) {
        earliest_ns = og_min(earliest_ns, each->wake_ns);
        waker->turns_left++;
    }
    set_timer(waker, earliest_ns == OG_NO_DEADLINE ? DISARMED : earliest_ns);
    for (const struct og_sleeper *each = waker->sleepers; each != NULL; each = each->next) {
        if (og_slot_is_done(each->pending.slot)) {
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

static void unlink_sleeper(struct og_sleeper *sleeper)
{
    *sleeper->link = sleeper->next;
    if (sleeper->next != NULL)
        sleeper->next->link = sleeper->link;
}

/* Rounded up, or jobs that share a descriptor would each wake all the others at its own time. */
static uint64_t wake_time(const struct og_sleeper *sleeper)
{
    return (sleeper->pending.check_ns / TICK_NS + 1) * TICK_NS;
}

static struct og_lane *lane_of(const struct og_sleeper *sleeper)
{
    return &sleeper->pending.client->activity.lanes[sleeper->pending.lane];
}

void og_sleeper_join(struct og_waker *waker, struct og_sleeper *sleeper)
{
    atomic_compare_exchange_strong(&lane_of(sleeper)->untidy, &(struct og_waker *){waker}, NULL);
    pthread_mutex_lock(&waker->mutex);
    sleeper->wake_ns = wake_time(sleeper);
    sleeper->next = waker->sleepers;
    sleeper->link = &waker->sleepers;
    waker->sleepers = sleeper;
    if (sleeper->next != NULL)
        sleeper->next->link = &sleeper->next;
    if (sleeper->next == NULL || sleeper->wake_ns < waker->armed_ns)
        reset_timer(waker);
    pthread_mutex_unlock(&waker->mutex);
}

void og_sleeper_stay(struct og_waker *waker, struct og_sleeper *sleeper)
{
    pthread_mutex_lock(&waker->mutex);
    sleeper->wake_ns = wake_time(sleeper);
    /* A timer that has gone off and is unreadable has been read by the host. */
    if (round_is_over(waker) && (is_readable(waker) || !is_armed(waker)))
        reset_timer(waker);
    pthread_mutex_unlock(&waker->mutex);
}

void og_sleeper_postpone(struct og_waker *waker, struct og_sleeper *sleeper)
{
    pthread_mutex_lock(&waker->mutex);
    sleeper->wake_ns += DAY_NS;
    reset_timer(waker);
    pthread_mutex_unlock(&waker->mutex);
}

bool og_sleeper_leave(struct og_waker *waker, struct og_sleeper *sleeper, bool expects_fire)
{
    pthread_mutex_lock(&waker->mutex);
    bool last = waker->sleepers == sleeper && sleeper->next == NULL;
    bool leaves = !last || !expects_fire || is_readable(waker) || !is_armed(waker);

    if (leaves) {
        unlink_sleeper(sleeper);
        if (round_is_over(waker) || last)
            reset_timer(waker);
    }
    pthread_mutex_unlock(&waker->mutex);
    return leaves;
}

bool og_sleeper_leave_untidy(struct og_waker *waker, struct og_sleeper *sleeper)
{
    struct og_lane *lane = lane_of(sleeper);

    pthread_mutex_lock(&waker->mutex);
    bool leaves = waker->sleepers == sleeper && sleeper->next == NULL && lane->in_flight > 1 &&
                  atomic_compare_exchange_strong(&lane->untidy, &(struct og_waker *){NULL}, waker);
    if (leaves)
        unlink_sleeper(sleeper);
    pthread_mutex_unlock(&waker->mutex);
    return leaves;
}

void og_sleepers_tidy(struct og_client *client, unsigned lane)
{
    if (client->activity.lanes[lane].untidy == NULL)
        return;
    og_lock();
    struct og_waker *waker = atomic_exchange(&client->activity.lanes[lane].untidy, NULL);
    if (waker != NULL && og_waker_is_intact(waker, og_now_ns())) {
        pthread_mutex_lock(&waker->mutex);
        reset_timer(waker);
        pthread_mutex_unlock(&waker->mutex);
    }
    og_unlock();
}

bool og_sleepers_include(struct og_waker *waker, const void *context)
{
    bool found = false;

    pthread_mutex_lock(&waker->mutex);
    for (const struct og_sleeper *each = waker->sleepers; each != NULL; each = each->next)
        found = found || each->context == context;
    pthread_mutex_unlock(&waker->mutex);
    return found;
}

struct og_sleeper *og_sleepers_evict(struct og_waker *waker, const void *context)
{
    struct og_sleeper *evicted = NULL;

    pthread_mutex_lock(&waker->mutex);
    for (struct og_sleeper *each = waker->sleepers, *next; each != NULL; each = next) {
        next = each->next;
        if (each->context == context) {
            unlink_sleeper(each);
            each->next = evicted;
            evicted = each;
        }
    }
    if (evicted != NULL)
        reset_timer(waker);
    pthread_mutex_unlock(&waker->mutex);
    return evicted;
}
