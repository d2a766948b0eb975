/*
 * Sleeping through a lone caller's operation. While one batch at a time is all there is, the
 * scheduler knows when the next thing will happen, and need only be awake shortly before that.
 */
#ifndef OG_SERVICE_SCHEDULE_TIMED_SLEEP_H
#define OG_SERVICE_SCHEDULE_TIMED_SLEEP_H

#include <stdint.h>

struct og_service;

/* All zeros at first. */
struct og_timed_sleep {
    uint64_t oversleep_ns; /* by how much all but the unluckiest sleeps run over */
};

/*
 * When to wake, or 0 if this is no time to sleep. Otherwise clients now ring the doorbell for new
 * requests, until og_timed_sleep_end.
 */
uint64_t og_timed_sleep_begin(struct og_service *service);
void og_timed_sleep_end(struct og_service *service, uint64_t asked_ns, uint64_t woke_ns);

#endif
