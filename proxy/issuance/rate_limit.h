/* A token bucket for each caller, in a table of fixed size. */
#pragma once

#include <stdint.h>

struct rate_limit;

/* The burst is twice `per_second`, which must be above 0. */
struct rate_limit *rate_limit_new(int64_t per_second);
void rate_limit_free(struct rate_limit *limit);

/* Takes one token from the bucket of `name` at `issuer`, and returns 0; or the seconds to wait for one.
 * Anonymous callers (`issuer` NULL) have a table of their own, so they cannot push a verified one out. */
int rate_limit_take(struct rate_limit *limit, const char *issuer, const char *name, int64_t now_us);

/* The same for cheaper work, `parts` of which count as one token. */
int rate_limit_take_part(struct rate_limit *limit, const char *issuer, const char *name, int parts,
                         int64_t now_us);
