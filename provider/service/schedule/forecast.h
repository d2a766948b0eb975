/* How long an answer will take, from measured batches and the depth of the queue. */
#ifndef OG_SERVICE_SCHEDULE_FORECAST_H
#define OG_SERVICE_SCHEDULE_FORECAST_H

#include "service/schedule/delivery.h"

struct og_predictions {
    uint32_t us[OG_OPERATIONS][OG_SIZE_BUCKETS];
};

struct og_class_record {
    uint64_t lone_ns;   /* a small batch on an idle device; 0 until one was seen */
    uint64_t recent_ns; /* any batch */
    size_t in_flight;   /* operations */
    unsigned buckets;   /* a bit for each size bucket seen in this class */
};

struct og_forecast {
    struct og_class_record classes[OG_QUEUE_CLASSES];
    unsigned lone_streak; /* batches in a row that were small and met no other on the device */
    struct og_predictions now;
    /* With nothing queued or running: for clients that will not be told when the load ends. */
    struct og_predictions idle;
};

void og_forecast_launched(struct og_forecast *forecast, const struct og_flight *flight);
void og_forecast_answered(struct og_forecast *forecast, const struct og_flight *flight,
                          uint64_t now_ns);
/* Recomputes `now` and `idle`. Every request may be held back for `rest_ns` first. */
void og_forecast_update(struct og_forecast *forecast, const struct og_queue *queue,
                        uint64_t rest_ns);

/* `told` is the service's copy of what the notices hold; small changes are not passed on. */
void og_predictions_publish(const struct og_predictions *predictions, struct og_predictions *told,
                            struct og_service_notices *notices);

#endif
