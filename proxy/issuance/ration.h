/* Limits one kind of log line that strangers can cause: twenty at once, and then one a second. */
#pragma once

#include "base/log.h"

/* It starts zeroed. */
struct log_ration {
    int64_t full_at_ms;
    uint64_t suppressed;
};

bool ration_allows(struct log_ration *ration, int64_t monotonic_ms);

/* The field that says how many lines were left out since the last one, if any were. It resets that count. */
struct log_field ration_suppressed(struct log_ration *ration);
