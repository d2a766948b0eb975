/* What the fields of the service's status mean. */
#ifndef OG_TOOLS_STATUS_METRICS_H
#define OG_TOOLS_STATUS_METRICS_H

#include "tools/status/snapshot.h"

enum og_metric_kind {
    OG_METRIC_GAUGE,
    OG_METRIC_COUNTER,
    OG_METRIC_BY_REASON, /* a group of counters */
    OG_METRIC_HISTOGRAM, /* a group: a count for each upper bound, then "more", then "sum" */
};

struct og_metric {
    const char *field; /* or group */
    enum og_metric_kind kind;
    unsigned per_unit; /* how many of the field's units make one of Prometheus's */
    const char *name;  /* after "ossl_gpu_" */
    const char *help;
};

/* NULL for texts, and for numbers that only a later service reports. */
const struct og_metric *og_metric_of(const struct og_status_field *field);

/* How many fields, from this one on, belong to the same metric. */
size_t og_metric_width(const struct og_snapshot *snapshot, size_t first);

#endif
