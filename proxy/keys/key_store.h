/* Where managed keys are kept. Each kind of store only reads a text, and writes it on condition.
 * Beside the text it records the time of the last revocation, where emptying or restoring the text leaves it.
 */
#pragma once

#include <stdatomic.h>

#include "keys/key_ring.h"
#include "kube/cluster.h"
#include "loop/dependency.h"

/* Borrowed for the length of the callback. */
struct store_result {
    struct attempt_result attempt;
    bool conflict;          /* of a write that failed: the store has changed since it was read */
    struct key_ring *found; /* by a read that succeeded; the callback may change it */
    int64_t revoked_at;     /* on record; 0 for none */
    enum restore_risk risk; /* for a replica that has just started */
};

/* Called once, perhaps before the request returns. It may make the next request. */
typedef void store_done(const struct store_result *result, void *arg);

/* The first member of each kind's own struct. It serves one request at a time. */
struct key_store {
    char *name;       /* for messages */
    int64_t period_s; /* its user sets these three */
    bool makes_rsa;
    void *arg; /* for `done` */
    store_done *done;
    void (*read)(struct key_store *store);
    /* The time on record is raised to `revoked_at`. */
    void (*write)(struct key_store *store, const char *contents, int64_t revoked_at);
    void (*destroy)(struct key_store *store); /* `done` is not called */
};

struct key_store *file_store_new(struct loop *loop, const char *path);
/* `name` must outlast the store. */
struct key_store *secret_store_new(struct loop *loop, const struct cluster_options *cluster, const char *name,
                                   struct error *error);

void key_store_read(struct key_store *store, store_done *done);

/* Only if it is unchanged since the last read. Without a `ring`, it only tries whether it could. */
void key_store_write(struct key_store *store, const struct key_ring *ring, store_done *done);

/* An RSA key takes many seconds with little CPU, so this suits a thread. It fails soon once `stop` is set. */
MUST_CHECK bool key_store_make_keys(const struct key_store *store, struct jwk *fresh, size_t count,
                                    atomic_bool *stop);

/* For the kinds of store, to end a request. */
void store_report(struct key_store *store, enum outcome outcome, const char *error);
void store_report_read(struct key_store *store, const struct text *contents, int64_t revoked_at,
                       enum restore_risk risk);
