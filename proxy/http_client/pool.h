/* What fetches share: connections, lookups, and a queue in which they wait to start.
 *
 * Vault has a pool of its own, which keeps its connections. All other fetchers share one that keeps none:
 * they fetch minutes apart, one document at a time, so none of them ever waits for another's connection. */
#pragma once

#include "http_client/multi.h"
#include "loop/resolver.h"

/* A fetch's place in a pool. Its owner fills in the first three. */
struct place {
    void (*admit)(void *arg);
    void *arg;
    bool urgent;
    enum { PLACE_OUTSIDE, PLACE_WAITING, PLACE_ADMITTED } state;
    TAILQ_ENTRY(place) link;
};

struct pool {
    struct loop *loop;
    enum lane lane;
    bool keeps_connections;
    unsigned users;
    struct multi *multi; /* NULL until a transfer needs it */
    struct resolver *resolver;
    TAILQ_HEAD(, place) waiting;
    struct job admit_next;
    unsigned admitted;
    unsigned large_replies; /* that are arriving */
};

struct pool *pool_open(struct loop *loop, bool keeps_connections);
void pool_close(struct pool *pool); /* after its places were left */

/* Calls `admit` from the loop, once there is a connection to spare and the scheduler has time. */
void pool_enter(struct pool *pool, struct place *place);
void pool_leave(struct pool *pool, const struct place *place);

/* Where the next transfer is to run. */
struct multi *pool_multi(struct pool *pool);

/* No later transfer uses a connection that is open now. */
void pool_drop_connections(struct pool *pool);
