/* How replicas share a store with no leader, for the managed keys and the CA alike. Each attempt reads the
 * store, and writes it if its user plans so. A write that loses a race reads again. */
#pragma once

#include "keys/key_store.h"

enum { STORE_NO_COPY = -1 };

/* The `revoked_at` of the copy that a read found and of the one that the replica holds, or STORE_NO_COPY. */
struct store_copies {
    int64_t found, held;
};

struct store_reading {
    int64_t revoked_at;    /* on record */
    bool found_is_revoked; /* so it must not be used */
    bool held_is_revoked;  /* and nothing was found to take its place */
    bool has_watched;      /* for so long that any running replica has read the store too */
    enum restore_risk risk;
};

enum store_step { STORE_FAIL, STORE_KEEP, STORE_WAIT, STORE_WRITE };

enum store_end {
    STORE_UNUSED,    /* it was unreadable, or only checked */
    STORE_KEPT,      /* no write was due */
    STORE_WAITED,    /* for a running replica to write first */
    STORE_WRITTEN,   /* and only now may new keys be used */
    STORE_UNWRITTEN, /* though a write whose reply was lost may have taken effect */
};

/* Called in this order. An error of `parse` follows the store's name. */
struct store_user {
    bool (*parse)(void *arg, const struct text *text, struct store_copies *copies, struct error *error);
    enum store_step (*plan)(void *arg, const struct store_reading *reading, struct error *error);
    void (*write)(void *arg); /* leads to store_cycle_write(), unless it ends the attempt itself */
    void (*end)(void *arg, enum store_end end, struct attempt_result result);
};

/* Its user zeroes it and fills in the first four. */
struct store_cycle {
    struct key_store *store;
    const struct store_user *user;
    void *arg;
    bool only_checking;   /* it changes nothing, and waits for nobody */
    int64_t watched_ms;   /* for how long the store has been known to work */
    int64_t read_started; /* of the last read */
    bool read_succeeded;
    bool lost_race; /* in this attempt */
};

void store_cycle_start(struct store_cycle *cycle);
void store_cycle_write(struct store_cycle *cycle, const struct text *contents, int64_t revoked_at);
