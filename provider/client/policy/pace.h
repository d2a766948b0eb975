/* Notices that operations have begun to come faster. Pure: the caller supplies every time. */
#ifndef OG_CLIENT_POLICY_PACE_H
#define OG_CLIENT_POLICY_PACE_H

#include <stdint.h>

/* Operations are counted in spans, and each span is compared with the ones before it. */
struct og_pace {
    uint64_t opened_ns, operations, samples;
    uint64_t usual_interval_ns; /* 0 until a span has ended */
};

/* Drops the present span, as is needed after a time in which operations were not counted. */
void og_pace_begin_span(struct og_pace *pace, uint64_t now_ns);

/*
 * Counts a sample that stands for `weight` operations. If that ends a span that was clearly faster
 * than usual, returns the span's mean time between operations. Otherwise returns 0.
 */
uint64_t og_pace_add(struct og_pace *pace, unsigned weight, uint64_t now_ns);

#endif
