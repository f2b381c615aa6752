/* The Prometheus text format. The numbers themselves live with the module that counts them. */
#pragma once

#include "base/text.h"

enum { HISTOGRAM_BUCKETS = 12 };

/* Of durations. It starts zeroed. */
struct histogram {
    uint64_t buckets[HISTOGRAM_BUCKETS];
    uint64_t count;
    uint64_t sum_us;
};

void histogram_observe(struct histogram *histogram, int64_t microseconds);

/* The family that is being written. Every name gets the prefix token_issuer_. */
struct metric {
    struct text *out;
    const char *name;
};

/* Names and values in turn. */
#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct metric metric_begin(struct text *out, const char *name, const char *type, const char *help);

/* `labels` may be NULL. */
void metric_sample(const struct metric *metric, const char *const *labels, uint64_t value);
void metric_histogram(const struct metric *metric, const char *const *labels,
                      const struct histogram *histogram);
