/* Where managed keys, or the CA, are kept. Each kind of store only reads a text, and writes it on condition.
 * Beside the text it records the time of the last revocation, where emptying or restoring the text leaves it.
 */
#pragma once

#include "kube/cluster.h"
#include "loop/dependency.h"

enum store_use { STORE_OF_KEYS, STORE_OF_CA };

/* A replica that has just started cannot tell whether the store was emptied or restored a moment ago. So for
 * two reads it leaves room for the others, which would write back what they hold. */
enum restore_risk {
    RISK_NONE,
    RISK_EMPTIED,  /* so it neither fills the store nor takes a step */
    RISK_RESTORED, /* nor does it use the keys, which may be revoked ones */
};

/* Borrowed for the length of the callback. */
struct store_result {
    struct attempt_result attempt;
    bool conflict;            /* of a write that failed: the store has changed since it was read */
    const struct text *found; /* by a read that succeeded */
    int64_t revoked_at;       /* on record; 0 for none */
    enum restore_risk risk;   /* for a replica that has just started */
};

/* Called once, perhaps before the request returns. It may make the next request. */
typedef void store_done(const struct store_result *result, void *arg);

/* The first member of each kind's own struct. It serves one request at a time. */
struct key_store {
    char *name; /* for messages */
    enum store_use use;
    int64_t period_s; /* KEY_ROTATION, which sets the pace of reads; its user sets this and `arg` */
    void *arg;        /* for `done` */
    store_done *done;
    void (*read)(struct key_store *store);
    void (*write)(struct key_store *store, const char *contents, int64_t revoked_at);
    void (*destroy)(struct key_store *store); /* `done` is not called */
};

struct key_store *file_store_new(struct loop *loop, enum store_use use, const char *path);
/* `name` must outlast the store. */
struct key_store *secret_store_new(struct loop *loop, enum store_use use,
                                   const struct cluster_options *cluster, const char *name,
                                   struct error *error);

void key_store_read(struct key_store *store, store_done *done);

/* Only if it is unchanged since the last read. The time on record is raised to `revoked_at`. Without
 * `contents`, it only tries whether it could. */
void key_store_write(struct key_store *store, const char *contents, int64_t revoked_at, store_done *done);

/* For the kinds of store, to end a request. */
void store_report(struct key_store *store, enum outcome outcome, const char *error);
void store_report_read(struct key_store *store, const struct text *contents, int64_t revoked_at,
                       enum restore_risk risk);
