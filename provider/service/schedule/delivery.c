#include "service/schedule/delivery.h"

#include <string.h>

#include "base/wait.h"
#include "service/peers/wakers.h"

enum {
    TASKS_PER_CLAIM = 64,
    PREFETCH_DISTANCE = 4,
    /* About what it costs to sleep and be woken. */
    SPIN_NS = 50000,
};

/* After this the slot is the client's again; the futex call only names its address. */
static void complete(struct og_slot *slot, enum og_answer answer)
{
    uint32_t state = OG_SLOT_PENDING;

    slot->answer = answer;
    /* An honest client changes the word twice at most, and a dishonest one gets no more tries. */
    for (int tries = 0; tries < 3; tries++) {
        if (state == OG_SLOT_ABANDONED)
            explicit_bzero(slot->output, sizeof(slot->output));
        if (atomic_compare_exchange_strong_explicit(&slot->state, &state, OG_SLOT_DONE,
                                                    memory_order_release, memory_order_relaxed))
            break;
    }
    if (state == OG_SLOT_SLEEPING)
        og_futex_wake(&slot->state);
}

void og_complete_slot(struct og_slot *slot, int timerfd, enum og_answer answer)
{
    complete(slot, answer);
    if (timerfd >= 0)
        og_peer_waker_fire(timerfd);
}

static void prefetch_answer(const struct og_flight *flight, size_t index)
{
    const struct og_rsa_task *task = &flight->tasks[index];
    const uint8_t *output = flight->batch->output + (index + 1) * flight->batch->stride;

    __builtin_prefetch(task->slot, 1);
    for (size_t offset = 0; offset < task->length; offset += OG_CACHE_LINE) {
        __builtin_prefetch(task->slot->output + offset, 1);
        __builtin_prefetch(output - task->length + offset);
    }
}

static void deliver_range(const struct og_flight *flight, size_t begin, size_t end)
{
    const struct og_batch *batch = flight->batch;

    for (size_t i = begin; i < end && i < begin + PREFETCH_DISTANCE; i++)
        prefetch_answer(flight, i);
    for (size_t i = begin; i < end; i++) {
        const struct og_rsa_task *task = &flight->tasks[i];
        if (i + PREFETCH_DISTANCE < end)
            prefetch_answer(flight, i + PREFETCH_DISTANCE);
        if (batch->verdicts[i] == OG_VERDICT_GOOD) {
            memcpy(task->slot->output, batch->output + (i + 1) * batch->stride - task->length,
                   task->length);
            complete(task->slot, OG_ANSWER_GOOD);
        } else {
            complete(task->slot, batch->verdicts[i] == OG_VERDICT_CHECK_FAILED
                                     ? OG_ANSWER_CHECK_FAILED
                                     : OG_ANSWER_DEVICE_ERROR);
        }
        /* Neighbours that share a waker need only the last one's fire. */
        if (task->timerfd >= 0 && (i + 1 == end || task[1].timerfd != task->timerfd))
            og_peer_waker_fire(task->timerfd);
    }
}

void og_deliver_now(struct og_flight *flight)
{
    deliver_range(flight, 0, flight->count);
    flight->backend->calls->release(flight->backend, flight->batch);
}

static void spin_for_work(struct og_delivery *delivery)
{
    if (!atomic_load_explicit(&delivery->may_spin, memory_order_relaxed))
        return;
    uint64_t deadline_ns = og_now_ns() + SPIN_NS;
    while (atomic_load_explicit(&delivery->first, memory_order_relaxed) == NULL &&
           og_now_ns() < deadline_ns)
        og_cpu_relax();
}

/* Waits for the next range of the oldest flight. NULL when it is time to stop. */
static struct og_flight *claim(struct og_delivery *delivery, size_t *begin, size_t *end)
{
    spin_for_work(delivery);
    pthread_mutex_lock(&delivery->lock);
    while (delivery->first == NULL && !delivery->stopping) {
        delivery->sleepers++;
        pthread_cond_wait(&delivery->has_work, &delivery->lock);
        delivery->sleepers--;
    }
    struct og_flight *flight = delivery->first;
    if (flight != NULL) {
        *begin = flight->claimed;
        *end = flight->count - *begin > TASKS_PER_CLAIM ? *begin + TASKS_PER_CLAIM : flight->count;
        flight->claimed = *end;
        if (*end == flight->count)
            delivery->first = flight->next;
    }
    bool needs_help = delivery->first != NULL && delivery->sleepers > 0;
    pthread_mutex_unlock(&delivery->lock);
    if (needs_help)
        pthread_cond_signal(&delivery->has_work);
    return flight;
}

static void *run(void *argument)
{
    struct og_delivery *delivery = argument;
    struct og_flight *flight;
    size_t begin = 0;
    size_t end = 0;

    while ((flight = claim(delivery, &begin, &end)) != NULL) {
        /* Read first: once our share is counted, another thread may finish the flight. */
        size_t count = flight->count;
        deliver_range(flight, begin, end);
        if (atomic_fetch_add(&flight->delivered, end - begin) + (end - begin) < count)
            continue;
        flight->backend->calls->release(flight->backend, flight->batch);
        struct og_flight *others = atomic_load(&delivery->finished);
        do
            flight->next = others;
        while (!atomic_compare_exchange_weak(&delivery->finished, &others, flight));
    }
    return NULL;
}

void og_deliver_later(struct og_delivery *delivery, struct og_flight *flight)
{
    flight->claimed = 0;
    flight->next = NULL;
    atomic_store_explicit(&flight->delivered, 0, memory_order_relaxed);

    pthread_mutex_lock(&delivery->lock);
    if (delivery->first == NULL)
        delivery->first = flight;
    else
        delivery->last->next = flight;
    delivery->last = flight;
    /* A thread that is awake will wake the others if it needs them, which spares the scheduler. */
    bool all_asleep = delivery->sleepers == delivery->thread_count;
    pthread_mutex_unlock(&delivery->lock);
    if (all_asleep)
        pthread_cond_signal(&delivery->has_work);
}

struct og_flight *og_delivery_collect(struct og_delivery *delivery)
{
    if (atomic_load_explicit(&delivery->finished, memory_order_relaxed) == NULL)
        return NULL;
    return atomic_exchange(&delivery->finished, NULL);
}

void og_delivery_start(struct og_delivery *delivery, size_t threads)
{
    pthread_mutexattr_t brief;

    memset(delivery, 0, sizeof(*delivery));
    /* The lock is held for a few instructions, so spinning for it beats sleeping. */
    pthread_mutexattr_init(&brief);
    pthread_mutexattr_settype(&brief, PTHREAD_MUTEX_ADAPTIVE_NP);
    pthread_mutex_init(&delivery->lock, &brief);
    pthread_mutexattr_destroy(&brief);
    pthread_cond_init(&delivery->has_work, NULL);
    while (delivery->thread_count < threads && delivery->thread_count < OG_MAX_DELIVERY_THREADS &&
           pthread_create(&delivery->threads[delivery->thread_count], NULL, run, delivery) == 0)
        delivery->thread_count++;
}

void og_delivery_stop(struct og_delivery *delivery)
{
    pthread_mutex_lock(&delivery->lock);
    delivery->stopping = true;
    pthread_mutex_unlock(&delivery->lock);
    pthread_cond_broadcast(&delivery->has_work);
    for (size_t i = 0; i < delivery->thread_count; i++)
        pthread_join(delivery->threads[i], NULL);
    pthread_cond_destroy(&delivery->has_work);
    pthread_mutex_destroy(&delivery->lock);
}
