/* Bytes that many holders share, up to a limit. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct quota {
    size_t limit;
    size_t small; /* a holder may have this much whatever the others took */
    size_t used;
};

/* Whether a holder, whose bytes are already counted in `used`, may keep them. */
static inline bool quota_allows(const struct quota *quota, size_t held)
{
    return held <= quota->small || quota->used <= quota->limit;
}
