/* Where managed keys are kept. A store only reads, and writes on condition; it does not look at its text.
 * Beside the text it records the time of the last revocation, where emptying or restoring the text leaves it.
 */
#pragma once

#include "keys/key_ring.h"
#include "kube/cluster.h"
#include "loop/dependency.h"

/* Borrowed for the length of the callback. */
struct store_result {
    struct attempt_result attempt;
    bool conflict;               /* of a write that failed: the store has changed since it was read */
    const struct text *contents; /* of a read that succeeded */
    int64_t revoked_at;          /* on record; 0 for none */
    enum restore_risk risk;      /* for a replica that has just started */
};

/* Called once, perhaps before the request returns. It may make the next request. */
typedef void store_done(const struct store_result *result, void *arg);

/* The first member of each kind's own struct. It serves one request at a time. */
struct key_store {
    char *name; /* for messages */
    void (*read)(struct key_store *store);
    /* Only if it is unchanged since the last read. Without `contents`, it only tries whether it could. The
     * time on record is raised to `revoked_at`. */
    void (*write)(struct key_store *store, const struct text *contents, int64_t revoked_at);
    void (*destroy)(struct key_store *store); /* `done` is not called */
    store_done *done;                         /* its user sets these two before each request */
    void *arg;
};

struct key_store *file_store_new(struct loop *loop, const char *path);
/* `name` must outlast the store. */
struct key_store *secret_store_new(struct loop *loop, const struct cluster_options *cluster, const char *name,
                                   struct error *error);

static inline void store_report(struct key_store *store, enum outcome outcome, const char *error)
{
    store->done(&(struct store_result){ .attempt = { .outcome = outcome, .error = error } }, store->arg);
}
