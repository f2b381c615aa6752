/* What gates and guards remember of the tokens that they have admitted, in a table of fixed size. Nothing
 * else is kept, so no flood of bad tokens can push one out. It reads no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"

enum { ADMISSIONS_MAX_COUNT = 8192, ADMISSIONS_MAX_BYTES = 4 * 1024 * 1024 };

/* A hash of the token shown, and of the name of what it was shown to. */
struct admission_key {
    uint64_t words[4];
};

struct admissions *admissions_new(void);
void admissions_free(struct admissions *table);
void admissions_clear(struct admissions *table);

struct admission_key admissions_key(struct admissions *table, const char *name, const char *token,
                                    size_t length);

/* Keeps a copy of `value` until `until_unix_ms`. */
void admissions_add(struct admissions *table, const struct admission_key *key, const void *value, size_t size,
                    int64_t until_unix_ms, struct instant now);

/* That copy, aligned to 8 bytes and valid until the table is next changed; or NULL. */
void *admissions_find(const struct admissions *table, const struct admission_key *key, struct instant now);

size_t admissions_bytes(const struct admissions *table);
