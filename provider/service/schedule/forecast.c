#include "service/schedule/forecast.h"

#include <limits.h>

#include "base/wait.h"

enum {
    LONE_BATCH = 4,
    SMOOTHING = 8,
    BUCKET_BYTES = OG_NUMBER_BYTES / OG_SIZE_BUCKETS,
};

void og_forecast_launched(struct og_forecast *forecast, const struct og_flight *flight)
{
    struct og_class_record *record = &forecast->classes[flight->queue_class];

    if (!flight->alone || flight->count > LONE_BATCH)
        forecast->lone_streak = 0;
    else if (forecast->lone_streak < UINT_MAX)
        forecast->lone_streak++;
    record->in_flight += flight->count;
    record->buckets |= 1U << (flight->tasks[0].length - 1) / BUCKET_BYTES;
}

/* A rare slow batch (a kernel's first use, a stopped process) is forgotten at the next usual one.
 */
static uint64_t blend(uint64_t average, uint64_t sample)
{
    if (average == 0 || sample < average / 4)
        return sample;
    return average - average / SMOOTHING + sample / SMOOTHING;
}

void og_forecast_answered(struct og_forecast *forecast, const struct og_flight *flight,
                          uint64_t now_ns)
{
    struct og_class_record *record = &forecast->classes[flight->queue_class];
    uint64_t sample = now_ns - flight->launched_ns;

    record->in_flight -= flight->count;
    if (!flight->computed)
        return;
    record->recent_ns = blend(record->recent_ns, sample);
    /* A client that finds this too long stops sending, so it must be slow to rise. */
    if (record->lone_ns != 0 && sample > 2 * record->lone_ns)
        sample = 2 * record->lone_ns;
    if ((flight->alone && flight->count <= LONE_BATCH) || sample < record->lone_ns)
        record->lone_ns = blend(record->lone_ns, sample);
}

static void raise_to(uint32_t *prediction_us, uint64_t ns)
{
    uint64_t us = (ns + OG_NS_PER_US - 1) / OG_NS_PER_US;

    if (us > *prediction_us)
        *prediction_us = us < UINT32_MAX ? (uint32_t)us : UINT32_MAX;
}

void og_forecast_update(struct og_forecast *forecast, const struct og_queue *queue,
                        uint64_t rest_ns)
{
    forecast->now = forecast->idle = (struct og_predictions){0};
    for (unsigned i = 0; i < OG_QUEUE_CLASSES; i++) {
        const struct og_class_record *record = &forecast->classes[i];
        uint64_t idle_ns = record->lone_ns != 0 ? record->lone_ns : record->recent_ns;
        uint64_t now_ns = idle_ns;

        /* The device clears what is in flight once per batch time, and the queue at that rate. */
        if (record->in_flight > 0)
            now_ns =
                record->recent_ns + record->recent_ns * queue->classes[i].count / record->in_flight;
        for (unsigned bucket = 0; record->buckets >> bucket != 0; bucket++) {
            if ((record->buckets >> bucket & 1) == 0)
                continue;
            raise_to(&forecast->now.us[og_queue_class_operation(i)][bucket], now_ns + rest_ns);
            raise_to(&forecast->idle.us[og_queue_class_operation(i)][bucket], idle_ns + rest_ns);
        }
    }
}

void og_predictions_publish(const struct og_predictions *predictions, struct og_predictions *told,
                            struct og_service_notices *notices)
{
    for (size_t operation = 0; operation < OG_OPERATIONS; operation++) {
        for (size_t bucket = 0; bucket < OG_SIZE_BUCKETS; bucket++) {
            uint32_t us = predictions->us[operation][bucket];
            uint32_t before = told->us[operation][bucket];
            if ((us > before ? us - before : before - us) <= before / 16)
                continue;
            told->us[operation][bucket] = us;
            atomic_store_explicit(&notices->predicted_us[operation][bucket], us,
                                  memory_order_relaxed);
        }
    }
}
