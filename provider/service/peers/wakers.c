#include "service/peers/wakers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "service/peers/id_table.h"

/* From <linux/timerfd.h>, which cannot be included beside the C library's headers. */
#define TIMERFD_SET_TICKS _IOW('T', 0, uint64_t)

bool og_is_timerfd(int descriptor)
{
    struct itimerspec setting;

    return timerfd_gettime(descriptor, &setting) == 0;
}

static void unname(struct og_wakers *wakers, struct og_budget *budget, uint32_t id)
{
    if (id >= wakers->length || wakers->names[id].waker == NULL)
        return;
    og_peer_waker_release(wakers->names[id].waker, budget);
    wakers->names[id].waker = NULL;
    wakers->count--;
}

static bool name(struct og_wakers *wakers, uint32_t id, struct og_peer_waker waker)
{
    struct og_waker_name *names =
        og_id_table_reach(wakers->names, &wakers->length, sizeof(*names), id);

    if (names == NULL)
        return false;
    wakers->names = names;
    names[id].waker = malloc(sizeof(waker));
    if (names[id].waker == NULL)
        return false;
    *names[id].waker = waker;
    wakers->count++;
    return true;
}

void og_wakers_add(struct og_wakers *wakers, struct og_budget *budget, uint32_t id, uint32_t tag,
                   int timerfd)
{
    unname(wakers, budget, id);
    if (timerfd < 0)
        return;
    if (og_budget_allows(budget, wakers->count) &&
        name(wakers, id, (struct og_peer_waker){timerfd, tag, 1}))
        budget->used++;
    else
        close(timerfd);
}

/*
 * Nobody waits for a dropped waker, and a late fire would leave it readable in the client's event
 * loop. Requests in flight keep the descriptor's number, so another timerfd takes its place.
 */
static void silence(const struct og_peer_waker *waker)
{
    if (waker == NULL || waker->references == 1)
        return;
    int stand_in = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (stand_in >= 0) {
        dup3(stand_in, waker->descriptor, O_CLOEXEC);
        close(stand_in);
    }
}

void og_wakers_drop(struct og_wakers *wakers, struct og_budget *budget, uint32_t id, uint32_t tag)
{
    const struct og_peer_waker *waker = og_wakers_find(wakers, id, tag);

    silence(waker);
    if (waker != NULL)
        unname(wakers, budget, id);
}

void og_wakers_clear(struct og_wakers *wakers, struct og_budget *budget)
{
    for (uint32_t id = 0; id < wakers->length; id++) {
        silence(wakers->names[id].waker);
        unname(wakers, budget, id);
    }
    free(wakers->names);
    *wakers = (struct og_wakers){0};
}

void og_peer_waker_free(struct og_peer_waker *waker, struct og_budget *budget)
{
    close(waker->descriptor);
    free(waker);
    budget->used--;
}

/*
 * Setting the count of expiries is cheaper than an interrupt, and leaves the client's deadline
 * armed. Kernels built without checkpointing lack it. There a late fire can replace the deadline of
 * the client's next request, but it also wakes the client, which then arms it again.
 */
void og_peer_waker_fire(int timerfd)
{
    static _Atomic bool ticks_are_unsupported;
    const struct itimerspec long_ago = {.it_value = {.tv_nsec = 1}};
    const uint64_t ticks = 1;

    if (!atomic_load_explicit(&ticks_are_unsupported, memory_order_relaxed)) {
        if (ioctl(timerfd, TIMERFD_SET_TICKS, &ticks) == 0)
            return;
        if (errno == ENOTTY)
            atomic_store_explicit(&ticks_are_unsupported, true, memory_order_relaxed);
    }
    timerfd_settime(timerfd, TFD_TIMER_ABSTIME, &long_ago, NULL);
}
