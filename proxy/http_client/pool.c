#include "http_client/pool.h"

#include "base/memory.h"

enum {
    KEPT_CONNECTIONS = 128,
    URGENT_CONNECTIONS = 8, /* on top of those */
    /* So much of each reply is not counted, and one that stays within it is never evicted. The sizes below
     * are of the rest. */
    ORDINARY_REPLY = 32 * 1024,
    LARGE_REPLY = 32 * 1024,
    LARGEST_REPLY = 1152 * 1024, /* with its headers and TLS; what goes beyond is failed by its own limits */
    REPLY_BUDGET = 2 * LARGEST_REPLY,
};

static struct pool *shared;

static void give_up_turn(struct pool *pool, struct place *place)
{
    if (place->wants_turn)
        TAILQ_REMOVE(&pool->turns, place, turn_link);
    place->wants_turn = false;
}

/* Each goes behind the work of the connections before it, so that fewer handshakes hold memory at once. */
static void give_turn(void *arg)
{
    struct pool *pool = arg;
    struct place *place = TAILQ_FIRST(&pool->turns);
    if (!place)
        return;
    give_up_turn(pool, place);
    scheduler_defer(pool->scheduler, pool->lane, &pool->next_turn);
    place->connect(place->arg);
}

void pool_ask_to_connect(struct place *place)
{
    struct pool *pool = place->pool;
    place->wants_turn = true;
    if (place->urgent)
        TAILQ_INSERT_HEAD(&pool->turns, place, turn_link);
    else
        TAILQ_INSERT_TAIL(&pool->turns, place, turn_link);
    if (!pool->next_turn.queue)
        scheduler_defer(pool->scheduler, pool->lane, &pool->next_turn);
}

struct pool *pool_open(struct loop *loop, bool keeps_connections, struct multi_options options)
{
    if (!keeps_connections && shared) {
        shared->users++;
        return shared;
    }
    options.lane = keeps_connections ? LANE_VAULT : LANE_FETCHES;
    options.max_connections = keeps_connections ? KEPT_CONNECTIONS + URGENT_CONNECTIONS : 0;
    struct pool *pool = memory_new(1, sizeof *pool);
    *pool = (struct pool){ .multi = multi_new(loop, &options),
                           .resolver = resolver_new(loop->base),
                           .scheduler = loop->scheduler,
                           .lane = options.lane,
                           .next_turn = { .run = give_turn, .arg = pool },
                           .keeps_connections = keeps_connections,
                           .users = 1 };
    TAILQ_INIT(&pool->waiting);
    TAILQ_INIT(&pool->admitted);
    TAILQ_INIT(&pool->turns);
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
    job_cancel(&pool->next_turn);
    multi_free(pool->multi);
    resolver_free(pool->resolver);
    memory_free(pool);
}

static bool has_room(const struct pool *pool, const struct place *place)
{
    return !pool->keeps_connections ||
           pool->admitted_count < KEPT_CONNECTIONS + (place->urgent ? URGENT_CONNECTIONS : 0U);
}

static void admit_waiting(struct pool *pool)
{
    for (struct place *place; (place = TAILQ_FIRST(&pool->waiting)) && has_room(pool, place);) {
        TAILQ_REMOVE(&pool->waiting, place, link);
        TAILQ_INSERT_TAIL(&pool->admitted, place, link);
        pool->admitted_count++;
        place->admitted = true;
        place->admit(place->arg);
    }
}

void pool_enter(struct pool *pool, struct place *place)
{
    place->pool = pool;
    if (place->urgent)
        TAILQ_INSERT_HEAD(&pool->waiting, place, link);
    else
        TAILQ_INSERT_TAIL(&pool->waiting, place, link);
    admit_waiting(pool);
}

void pool_leave(struct place *place)
{
    struct pool *pool = place->pool;
    place->pool = NULL;
    if (pool && place->admitted) {
        give_up_turn(pool, place);
        TAILQ_REMOVE(&pool->admitted, place, link);
        pool->admitted_count--;
        pool->held -= place->held;
        admit_waiting(pool);
    } else if (pool) {
        TAILQ_REMOVE(&pool->waiting, place, link);
    }
}

/* Of the large replies, the one that has been silent longest; without any, the largest. */
static struct place *choose_victim(const struct pool *pool, const struct place *spared)
{
    struct place *largest = NULL;
    for (struct place *at = TAILQ_FIRST(&pool->admitted); at; at = TAILQ_NEXT(at, link)) {
        if (at != spared && at->held > LARGE_REPLY)
            return at;
        if (at != spared && at->held > (largest ? largest->held : 0))
            largest = at;
    }
    return largest;
}

/* The one that grows is spared: it has not stalled, and so one reply always gets to its end. */
bool pool_hold(struct place *place, size_t total)
{
    struct pool *pool = place->pool;
    total = total > ORDINARY_REPLY ? total - ORDINARY_REPLY : 0;
    if (total > LARGEST_REPLY)
        total = LARGEST_REPLY;
    if (place->evicted || total <= place->held)
        return !place->evicted;
    pool->held += total - place->held;
    place->held = total;
    TAILQ_REMOVE(&pool->admitted, place, link); /* so the longest silent comes first */
    TAILQ_INSERT_TAIL(&pool->admitted, place, link);
    for (struct place *victim; pool->held > REPLY_BUDGET && (victim = choose_victim(pool, place));) {
        pool->held -= victim->held;
        victim->held = 0;
        victim->evicted = true;
        victim->evict(victim->arg);
    }
    return true;
}
