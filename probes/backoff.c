#include "probes/backoff.h"

int64_t backoff_delay(const struct backoff *backoff, unsigned failures, uint32_t random)
{
    int64_t delay = backoff->initial_ms;
    for (unsigned i = 1; i < failures && delay < backoff->max_ms; i++)
        delay *= 2;
    if (delay > backoff->max_ms)
        delay = backoff->max_ms;
    return delay - (int64_t)random % (delay / 5 + 1);
}
