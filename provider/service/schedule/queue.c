#include "service/schedule/queue.h"

#include <stdlib.h>

enum {
    /* Long enough that a client is woken for several answers at once, short beside a batch. */
    TASKS_PER_TURN = 32,
};

bool og_queue_init(struct og_queue *queue, size_t limit)
{
    *queue = (struct og_queue){.budget.limit = limit, .pool = calloc(limit, sizeof(*queue->pool))};
    for (size_t i = 0; i < OG_QUEUE_CLASSES; i++)
        TAILQ_INIT(&queue->classes[i].turns);
    return queue->pool != NULL;
}

void og_queue_free(struct og_queue *queue)
{
    free(queue->pool);
}

struct og_rsa_task *og_queue_append(struct og_queue *queue, struct og_backlog *backlog,
                                    unsigned queue_class)
{
    struct og_class_backlog *waiting = &backlog->by_class[queue_class];
    struct og_queued_task *entry = queue->spare;

    if (backlog->count == OG_SLOTS || !og_budget_allows(&queue->budget, backlog->count))
        return NULL;
    if (entry != NULL)
        queue->spare = entry->next;
    else
        entry = &queue->pool[queue->pool_used++];
    entry->next = NULL;

    if (waiting->first == NULL) {
        waiting->first = entry;
        waiting->backlog = backlog;
        TAILQ_INSERT_TAIL(&queue->classes[queue_class].turns, waiting, turn);
    } else {
        waiting->last->next = entry;
    }
    waiting->last = entry;
    backlog->count++;
    queue->classes[queue_class].count++;
    queue->budget.used++;
    return &entry->task;
}

/* `waiting` is not empty. What is left of it goes to the back of the class. */
static size_t take_turn(struct og_queue *queue, struct og_queue_class *queue_class,
                        struct og_class_backlog *waiting, struct og_rsa_task *tasks, size_t most)
{
    size_t taken = 0;

    for (; taken < most && waiting->first != NULL; taken++) {
        struct og_queued_task *entry = waiting->first;
        tasks[taken] = entry->task;
        waiting->first = entry->next;
        entry->next = queue->spare;
        queue->spare = entry;
    }
    TAILQ_REMOVE(&queue_class->turns, waiting, turn);
    if (waiting->first != NULL)
        TAILQ_INSERT_TAIL(&queue_class->turns, waiting, turn);
    waiting->backlog->count -= taken;
    queue_class->count -= taken;
    queue->budget.used -= taken;
    return taken;
}

size_t og_queue_take(struct og_queue *queue, unsigned queue_class, struct og_rsa_task *tasks,
                     size_t most)
{
    struct og_queue_class *source = &queue->classes[queue_class];
    size_t taken = 0;

    while (taken < most && source->count > 0) {
        size_t turn = most - taken < TASKS_PER_TURN ? most - taken : TASKS_PER_TURN;
        taken += take_turn(queue, source, TAILQ_FIRST(&source->turns), tasks + taken, turn);
    }
    return taken;
}

size_t og_queue_withdraw(struct og_queue *queue, struct og_backlog *backlog,
                         struct og_rsa_task *tasks, size_t most)
{
    for (size_t queue_class = 0; queue_class < OG_QUEUE_CLASSES; queue_class++)
        if (backlog->by_class[queue_class].first != NULL)
            return take_turn(queue, &queue->classes[queue_class], &backlog->by_class[queue_class],
                             tasks, most);
    return 0;
}
