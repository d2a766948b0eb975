#include "client/async/waker.h"

#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <unistd.h>

#include "base/wait.h"
#include "client/host/lock.h"
#include "client/host/sandbox.h"
#include "client/host/survey.h"
#include "client/state.h"

#define SURVEY_LIFETIME_NS OG_NS_PER_S

enum {
    /* Leaves the host a few descriptors that select can take and the usual limit allows. */
    CROWDED_FD = FD_SETSIZE - 64,
};

/* Under og_lock. */
static struct {
    struct og_waker **by_fd; /* all but the lost */
    size_t length, count;
    struct og_waker *shared;
    int newest_fd;
    uint64_t survey_expires_ns;
    bool host_is_server;
} wakers;

static void forget_ancestors_wakers(void)
{
    static unsigned generation;

    if (generation != og_generation())
        memset(&wakers, 0, sizeof(wakers));
    generation = og_generation();
}

static bool make_room_for(size_t fd)
{
    if (fd < wakers.length)
        return true;

    size_t length = 2 * fd;
    struct og_waker **by_fd = reallocarray(wakers.by_fd, length, sizeof(struct og_waker *));
    if (by_fd == NULL)
        return false;
    memset(by_fd + wakers.length, 0, (length - wakers.length) * sizeof(struct og_waker *));
    wakers.by_fd = by_fd;
    wakers.length = length;
    return true;
}

static struct og_waker *create(struct og_client *client)
{
    struct og_waker *waker = calloc(1, sizeof(*waker));
    int fd = waker == NULL ? -1 : og_timer_open();

    if (fd < 0 || !make_room_for(fd)) {
        if (fd >= 0)
            close(fd);
        free(waker);
        return NULL;
    }
    /* The kernel has given out this number again, so the host must have closed the earlier one. */
    if (wakers.by_fd[fd] != NULL)
        wakers.by_fd[fd]->lost = true;
    wakers.by_fd[fd] = waker;
    wakers.count++;
    wakers.newest_fd = fd;

    og_client_retain(client);
    waker->client = client;
    waker->generation = og_generation();
    waker->fd = fd;
    pthread_mutex_init(&waker->mutex, NULL);
    return waker;
}

static struct og_waker *find_shared(const struct og_client *client)
{
    for (struct og_waker *waker = wakers.shared; waker != NULL; waker = waker->next_shared)
        if (waker->client == client && pthread_equal(waker->thread, pthread_self()) &&
            og_waker_is_intact(waker))
            return waker;
    return NULL;
}

/* Jobs share rather than take a program that waits with select past the numbers it can handle. */
static bool should_share(const struct og_client *client, uint64_t now_ns)
{
    if (client->settings.shared_wait_fd)
        return true;
    if (wakers.newest_fd < CROWDED_FD || wakers.count < CROWDED_FD / 2 || wakers.host_is_server)
        return false;
    if (now_ns >= wakers.survey_expires_ns) {
        wakers.survey_expires_ns = now_ns + SURVEY_LIFETIME_NS;
        wakers.host_is_server = og_host_may_be_server();
    }
    return !wakers.host_is_server;
}

struct og_waker *og_waker_acquire(struct og_client *client, uint64_t now_ns)
{
    og_lock();
    forget_ancestors_wakers();
    bool shared = should_share(client, now_ns);
    struct og_waker *waker = shared ? find_shared(client) : NULL;

    if (waker == NULL) {
        waker = create(client);
        if (waker != NULL && shared) {
            waker->shared = true;
            waker->thread = pthread_self();
            waker->next_shared = wakers.shared;
            wakers.shared = waker;
        }
    }
    if (waker != NULL)
        waker->contexts++;
    og_unlock();
    return waker;
}

bool og_waker_is_intact(struct og_waker *waker)
{
    if (!waker->lost && (og_sandbox_forbids(waker->client->settings.offload_was_requested) ||
                         !og_timer_is_ours(waker->fd)))
        waker->lost = true;
    return !waker->lost;
}

enum og_sent og_waker_introduce(struct og_waker *waker)
{
    struct og_connection *connection = waker->client->link.connection;
    struct og_message message;

    if (og_connection_holds(connection, OG_ITEM_WAKER, &waker->item))
        return OG_SENT;
    return og_connection_add(connection, OG_ITEM_WAKER, &message, sizeof(message), waker->fd,
                             &waker->item);
}

void og_waker_recall(struct og_waker *waker)
{
    og_lock();
    og_connection_drop(waker->client->link.connection, OG_ITEM_WAKER, &waker->item);
    og_unlock();
}

/* Needs og_lock. */
static void destroy(struct og_waker *waker)
{
    og_connection_drop(waker->client->link.connection, OG_ITEM_WAKER, &waker->item);
    if (og_waker_is_intact(waker))
        close(waker->fd);
    if (waker->shared) {
        struct og_waker **place = &wakers.shared;
        while (*place != waker)
            place = &(*place)->next_shared;
        *place = waker->next_shared;
    }
    if (wakers.by_fd[waker->fd] == waker)
        wakers.by_fd[waker->fd] = NULL;
    if (--wakers.count == 0) {
        free(wakers.by_fd);
        memset(&wakers, 0, sizeof(wakers));
    }
    pthread_mutex_destroy(&waker->mutex);
    free(waker);
}

/* Needs og_lock. The number may since have gone to a timer of the child's own. */
static void destroy_inherited(struct og_waker *waker)
{
    bool reused = (size_t)waker->fd < wakers.length && wakers.by_fd[waker->fd] != NULL;

    if (!reused && og_waker_is_intact(waker))
        close(waker->fd);
    free(waker);
}

void og_waker_leave(struct og_waker *waker)
{
    struct og_client *client = waker->client;

    og_lock();
    forget_ancestors_wakers();
    bool last = --waker->contexts == 0;
    if (last && og_waker_is_inherited(waker))
        destroy_inherited(waker);
    else if (last)
        destroy(waker);
    og_unlock();
    if (last)
        og_client_free(client);
}
