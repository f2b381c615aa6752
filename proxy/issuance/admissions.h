/* The admissions that gates remember, in a table of fixed size. Nothing else is kept, so no flood of bad
 * tokens can push one out. It reads no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"

enum { ADMISSION_MAX_MS = 60 * 1000, ADMISSIONS_MAX_COUNT = 8192, ADMISSIONS_MAX_BYTES = 4 * 1024 * 1024 };

/* A hash of the gate's name and the token shown. */
struct admission_key {
    uint64_t words[4];
};

/* What the gateway is told. */
struct admission {
    const char *authorization;
    const char *subject;
    const char *scopes;
};

struct admissions *admissions_new(void);
void admissions_free(struct admissions *table);
void admissions_clear(struct admissions *table);

struct admission_key admissions_key(struct admissions *table, const char *gate, const char *token,
                                    size_t length);

/* Keeps a copy until `until_unix_ms`, but for ADMISSION_MAX_MS at most. */
void admissions_add(struct admissions *table, const struct admission_key *key,
                    const struct admission *admission, int64_t until_unix_ms, struct instant now);

/* `out` is valid until the table is next changed. */
bool admissions_find(const struct admissions *table, const struct admission_key *key, struct instant now,
                     struct admission *out);

size_t admissions_bytes(const struct admissions *table);
