/* `rotate --revoke` on one store. It is a dependency: each attempt is one read, and one write if the new keys
 * are not there. It is resolved once they have lasted for long enough that the replicas have read them. It
 * tells its progress on standard error. */
#pragma once

#include "keys/key_store.h"

struct revocation;

enum revocation_finding {
    FOUND_DAMAGE,   /* the error follows the store's name */
    FOUND_OLD_KEYS, /* or none */
    FOUND_NEW_KEYS,
    FOUND_TOO_SOON, /* a running replica may be about to write back what is to be replaced */
};

struct revocation_type {
    const char *news; /* what to say once they are stored */
    enum revocation_finding (*judge)(struct revocation *self, const struct store_result *read,
                                     struct error *error);
    /* What to write over old keys. */
    bool (*plan)(struct revocation *self, int64_t on_record, struct text *out, int64_t *revoked_at,
                 struct error *error);
    void (*written)(struct revocation *self);
    /* What to write once the new keys have lasted, if anything. May be NULL. */
    void (*conclude)(struct revocation *self, struct text *out, int64_t *revoked_at);
};

/* The first member of each type's own struct. Its user zeroes it and fills in the first two. */
struct revocation {
    const struct revocation_type *type;
    struct key_store *store; /* owned */
    struct dependency *dependency;
    bool watching; /* the new keys have been stored */
    unsigned writes;
    int64_t watch_ms; /* for how long the new keys must last */
    int64_t left_ms;  /* of that, at `counted_until` */
    int64_t lost_ms;  /* to reads that failed */
    int64_t counted_until;
    int64_t waiting_since; /* for a replica's write, or 0 */
};

void revocation_start(struct revocation *self, struct loop *loop);
void revocation_free(struct revocation *self);

/* Lengthens the watch to suit replicas with this KEY_ROTATION. */
void revocation_allow_for(struct revocation *self, int64_t period_s);
