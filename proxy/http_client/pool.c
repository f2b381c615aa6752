#include "http_client/pool.h"

#include "base/memory.h"

enum { KEPT_CONNECTIONS = 128, URGENT_CONNECTIONS = 8 /* on top of those */ };

static struct pool *shared;

static bool next_has_room(const struct pool *pool)
{
    const struct place *next = TAILQ_FIRST(&pool->waiting);
    return next && (!pool->keeps_connections ||
                    pool->admitted < KEPT_CONNECTIONS + (next->urgent ? URGENT_CONNECTIONS : 0U));
}

static void admit_soon(struct pool *pool)
{
    if (!pool->admit_next.queue && next_has_room(pool))
        scheduler_defer(pool->loop->scheduler, pool->lane, &pool->admit_next);
}

/* One at a time, each behind the work of those before it, so that few handshakes hold memory at once. */
static void admit_next(void *arg)
{
    struct pool *pool = arg;
    if (!next_has_room(pool))
        return;
    struct place *place = TAILQ_FIRST(&pool->waiting);
    TAILQ_REMOVE(&pool->waiting, place, link);
    place->state = PLACE_ADMITTED;
    pool->admitted++;
    admit_soon(pool);
    place->admit(place->arg);
}

struct multi *pool_multi(struct pool *pool)
{
    if (!pool->multi)
        pool->multi = multi_new(pool->loop, pool->lane,
                                pool->keeps_connections ? KEPT_CONNECTIONS + URGENT_CONNECTIONS : 0);
    return pool->multi;
}

struct pool *pool_open(struct loop *loop, bool keeps_connections)
{
    if (!keeps_connections && shared) {
        shared->users++;
        return shared;
    }
    struct pool *pool = memory_new(1, sizeof *pool);
    *pool = (struct pool){ .loop = loop,
                           .lane = keeps_connections ? LANE_VAULT : LANE_FETCHES,
                           .keeps_connections = keeps_connections,
                           .users = 1,
                           /* Kept connections must go on working while DNS does not. */
                           .resolver = resolver_new(loop->base, keeps_connections),
                           .admit_next = { .run = admit_next, .arg = pool } };
    TAILQ_INIT(&pool->waiting);
    if (!keeps_connections)
        shared = pool;
    return pool;
}

void pool_close(struct pool *pool)
{
    if (--pool->users > 0)
        return;
    if (pool == shared)
        shared = NULL;
    job_cancel(&pool->admit_next);
    multi_release(pool->multi);
    resolver_free(pool->resolver);
    memory_free(pool);
}

void pool_enter(struct pool *pool, struct place *place)
{
    place->state = PLACE_WAITING;
    if (place->urgent)
        TAILQ_INSERT_HEAD(&pool->waiting, place, link);
    else
        TAILQ_INSERT_TAIL(&pool->waiting, place, link);
    admit_soon(pool);
}

void pool_leave(struct pool *pool, const struct place *place)
{
    if (place->state == PLACE_WAITING)
        TAILQ_REMOVE(&pool->waiting, place, link);
    pool->admitted -= place->state == PLACE_ADMITTED;
    admit_soon(pool);
}

/* Before 8.16 libcurl has no call that empties its pool, so the next transfer gets a new one. */
void pool_drop_connections(struct pool *pool)
{
    if (!pool->keeps_connections)
        return;
    multi_release(pool->multi);
    pool->multi = NULL;
    resolver_distrust_stale(pool->resolver);
}
