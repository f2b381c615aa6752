#pragma once

#include <stdint.h>

struct backoff {
    int64_t initial_ms;
    int64_t max_ms;
};

/* The delay after `failures` failures in a row: it doubles up to the cap, then `random` shortens it by up
 * to 20%, so that replicas drift apart and the cap still holds. */
int64_t backoff_delay(const struct backoff *backoff, unsigned failures, uint32_t random);
