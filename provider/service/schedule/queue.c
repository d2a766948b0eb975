#include "service/schedule/queue.h"

#include <stdlib.h>

enum {
    /* Long enough that a client is woken for several answers at once, short beside a batch. */
    TASKS_PER_TURN = 32,
};

bool og_queue_init(struct og_queue *queue, size_t limit)
{
    *queue = (struct og_queue){.budget.limit = limit, .pool = calloc(limit, sizeof(*queue->pool))};
    for (size_t i = 0; i < OG_LANES; i++)
        TAILQ_INIT(&queue->lanes[i].turns);
    return queue->pool != NULL;
}

void og_queue_free(struct og_queue *queue)
{
    free(queue->pool);
}

struct og_task *og_queue_append(struct og_queue *queue, struct og_backlog *backlog, unsigned lane)
{
    struct og_strand *strand = &backlog->strands[lane];
    struct og_queued_task *entry = queue->spare;

    if (backlog->count == OG_SLOTS || !og_budget_allows(&queue->budget, backlog->count))
        return NULL;
    if (entry != NULL)
        queue->spare = entry->next;
    else
        entry = &queue->pool[queue->pool_used++];
    entry->next = NULL;

    if (strand->first == NULL) {
        strand->first = entry;
        strand->backlog = backlog;
        TAILQ_INSERT_TAIL(&queue->lanes[lane].turns, strand, turn);
    } else {
        strand->last->next = entry;
    }
    strand->last = entry;
    backlog->count++;
    queue->lanes[lane].count++;
    queue->budget.used++;
    return &entry->task;
}

/* The strand is not empty. What is left of it goes to the back of the lane. */
static size_t take_turn(struct og_queue *queue, struct og_lane *lane, struct og_strand *strand,
                        struct og_task *tasks, size_t most)
{
    size_t taken = 0;

    for (; taken < most && strand->first != NULL; taken++) {
        struct og_queued_task *entry = strand->first;
        tasks[taken] = entry->task;
        strand->first = entry->next;
        entry->next = queue->spare;
        queue->spare = entry;
    }
    TAILQ_REMOVE(&lane->turns, strand, turn);
    if (strand->first != NULL)
        TAILQ_INSERT_TAIL(&lane->turns, strand, turn);
    strand->backlog->count -= taken;
    lane->count -= taken;
    queue->budget.used -= taken;
    return taken;
}

size_t og_queue_take(struct og_queue *queue, unsigned lane, struct og_task *tasks, size_t most)
{
    struct og_lane *source = &queue->lanes[lane];
    size_t taken = 0;

    while (taken < most && source->count > 0) {
        size_t turn = most - taken < TASKS_PER_TURN ? most - taken : TASKS_PER_TURN;
        taken += take_turn(queue, source, TAILQ_FIRST(&source->turns), tasks + taken, turn);
    }
    return taken;
}

size_t og_queue_withdraw(struct og_queue *queue, struct og_backlog *backlog, struct og_task *tasks,
                         size_t most)
{
    for (size_t lane = 0; lane < OG_LANES; lane++)
        if (backlog->strands[lane].first != NULL)
            return take_turn(queue, &queue->lanes[lane], &backlog->strands[lane], tasks, most);
    return 0;
}
