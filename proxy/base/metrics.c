#include "base/metrics.h"

#include <inttypes.h>
#include <stdio.h>

#define PREFIX "token_issuer_"

static const int64_t bounds_us[HISTOGRAM_BUCKETS] = { 100,    500,    1000,    5000,    10000,   25000,
                                                      100000, 250000, 1000000, 2500000, 5000000, 10000000 };

void histogram_observe(struct histogram *histogram, int64_t microseconds)
{
    histogram->count++;
    histogram->sum_us += (uint64_t)microseconds;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        histogram->buckets[i] += microseconds <= bounds_us[i];
}

struct metric metric_begin(struct text *out, const char *name, const char *type, const char *help)
{
    text_add_format(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
    return (struct metric){ .out = out, .name = name };
}

static void add_label(struct text *out, bool first, const char *name, const char *value)
{
    text_add_format(out, "%s%s=\"", first ? "{" : ",", name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            text_add(out, "\\");
        text_add_bytes(out, *value == '\n' ? "n" : value, 1);
    }
    text_add(out, "\"");
}

static void add_series(const struct metric *metric, const char *suffix, const char *const *labels,
                       const char *upper_bound)
{
    text_add_format(metric->out, PREFIX "%s%s", metric->name, suffix);
    bool first = true;
    for (; labels && *labels; labels += 2, first = false)
        add_label(metric->out, first, labels[0], labels[1]);
    if (upper_bound)
        add_label(metric->out, first, "le", upper_bound);
    text_add(metric->out, first && !upper_bound ? " " : "} ");
}

static void add_count(const struct metric *metric, const char *suffix, const char *const *labels,
                      const char *upper_bound, uint64_t value)
{
    add_series(metric, suffix, labels, upper_bound);
    text_add_format(metric->out, "%" PRIu64 "\n", value);
}

void metric_sample(const struct metric *metric, const char *const *labels, uint64_t value)
{
    add_count(metric, "", labels, NULL, value);
}

void metric_histogram(const struct metric *metric, const char *const *labels,
                      const struct histogram *histogram)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        char bound[32];
        (void)snprintf(bound, sizeof bound, "%g", (double)bounds_us[i] / 1e6);
        add_count(metric, "_bucket", labels, bound, histogram->buckets[i]);
    }
    add_count(metric, "_bucket", labels, "+Inf", histogram->count);
    add_series(metric, "_sum", labels, NULL);
    text_add_format(metric->out, "%.6f\n", (double)histogram->sum_us / 1e6);
    add_count(metric, "_count", labels, NULL, histogram->count);
}
