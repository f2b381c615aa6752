/* Replicas with skewed clocks share a store that loses writes, goes down, and is emptied, restored and
 * revoked. They crash and start again without keys. Time passes in seconds. No design survives the loss of
 * the last copy, so the store is damaged only once the running replicas have read it. Until it is repaired
 * one of them stays up, its writes are lost only to outages, and nobody revokes. */
#include "named_keys.h"
#include "runner.h"

enum {
    REPLICAS = 4,
    PERIOD = 300,
    READ_INTERVAL = 10,
    SKEW = 25, /* each way */
    LENGTH = 40 * PERIOD,
    MAX_KEYS = 4096,
    BACKUPS = 4,
};

#define START INT64_C(1800000000)

struct replica {
    int64_t skew;
    int64_t down_until;
    struct key_ring held;
    int64_t trusted_until;
    int64_t next_read;
    int64_t watched;
    int64_t good_read_at;
    int64_t behind_for; /* seconds with the store up, and with revoked keys in use */

    struct key_ring planned; /* a write on its way */
    int64_t write_at;
    unsigned read_version;
};

struct world {
    uint64_t random;
    int64_t now;
    struct key_ring store;
    unsigned version;
    unsigned damaged_version;
    int64_t down_until;
    bool damaged;                 /* emptied or restored, and not written since */
    const struct replica *keeper; /* the one that then stays up */
    struct key_ring backups[BACKUPS];
    int64_t revoked_at;
    struct replica replicas[REPLICAS];

    int key_count;
    int first_unrevoked;
    int64_t last_expiry[MAX_KEYS]; /* of each key's tokens */
    int steps, repairs, conflicts, verified;
};

static int64_t below(struct world *world, int64_t limit)
{
    world->random = world->random * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(world->random >> 33) % limit;
}

static void give_new_keys(struct world *world, ring_change *change, struct key_ring *ring, int64_t now)
{
    ck_assert_int_lt(world->key_count + 2, MAX_KEYS);
    change_ring(change, ring, world->key_count, PERIOD, now);
    world->key_count += 2;
}

/* One attempt, as managed_signer.c makes it */

static void adopt(struct world *world, struct replica *replica, const struct key_ring *ring)
{
    if (ring->revoked_at < world->revoked_at)
        ck_abort_msg("a replica took up revoked keys at %d", (int)(world->now - START));
    key_ring_copy(ring, &replica->held);
    replica->trusted_until = world->now + ring_trusted_ms(PERIOD) / 1000;
}

static void read_store(struct world *world, struct replica *replica)
{
    replica->next_read = world->now + READ_INTERVAL - below(world, 3);
    if (replica->good_read_at)
        replica->watched += world->now - replica->good_read_at;
    replica->good_read_at = world->now < world->down_until ? 0 : world->now;
    if (!replica->good_read_at)
        return;
    int64_t now = world->now + replica->skew;
    enum restore_risk risk = replica->watched >= 2 * (int64_t)READ_INTERVAL ? RISK_NONE
                             : world->version == world->damaged_version     ? RISK_RESTORED
                                                                            : RISK_EMPTIED;
    struct key_plan plan = key_ring_plan(&replica->held, &world->store, risk, PERIOD, now, &replica->planned);
    if (plan.uses_found)
        adopt(world, replica, &world->store);
    if (plan.writes && plan.new_keys > 0)
        give_new_keys(world, key_ring_advance, &replica->planned, now);
    replica->read_version = world->version;
    replica->write_at = plan.writes ? world->now + 1 + below(world, 2) : 0;
    world->repairs += plan.repairs;
}

static void write_store(struct world *world, struct replica *replica)
{
    replica->write_at = 0;
    if (replica->read_version != world->version) {
        world->conflicts++;
        read_store(world, replica);
        return;
    }
    if (world->now < world->down_until || (!world->damaged && below(world, 4) == 0)) /* it is lost */
        return;
    world->steps += replica->planned.signs_until > world->store.signs_until && !world->damaged;
    key_ring_copy(&replica->planned, &world->store);
    world->version++;
    if (below(world, 4) > 0) /* or its reply is */
        adopt(world, replica, &replica->planned);
}

/* Faults */

static bool holds_the_store(const struct world *world, const struct replica *replica)
{
    return world->store.generation > 0 && replica->held.generation == world->store.generation &&
           replica->held.revoked_at == world->revoked_at &&
           same_string(replica->held.next.kid, world->store.next.kid);
}

static void forget(struct replica *replica)
{
    key_ring_free(&replica->held);
    key_ring_free(&replica->planned);
    *replica = (struct replica){ .skew = replica->skew };
}

static void inject_faults(struct world *world)
{
    bool all_agree = true;
    for (size_t i = 0; i < REPLICAS; i++)
        all_agree &=
            world->replicas[i].down_until > world->now || holds_the_store(world, &world->replicas[i]);
    struct replica *chosen = &world->replicas[below(world, REPLICAS)];
    bool is_held = holds_the_store(world, chosen);
    world->damaged &= !(is_held && all_agree);
    int64_t fault = below(world, 1500);
    if (world->damaged ? fault >= 1400 && chosen != world->keeper : fault < 10) {
        forget(chosen);
        chosen->down_until = world->now + below(world, fault == 0 ? 3 * PERIOD : 20);
    } else if (fault == 10 || fault == 11) {
        world->down_until = world->now + below(world, fault == 10 ? PERIOD / 2 : 3 * PERIOD / 2);
    } else if (fault < 20) {
        key_ring_copy(&world->store, &world->backups[below(world, BACKUPS)]);
    } else if (fault < 28 && is_held && all_agree) {
        key_ring_copy(fault < 24 ? &world->backups[below(world, BACKUPS)] : &(struct key_ring){ 0 },
                      &world->store);
        world->version++;
        world->damaged = true;
        world->damaged_version = world->version;
        world->keeper = chosen;
    } else if (fault == 28 && !world->damaged && world->now >= world->down_until) {
        world->first_unrevoked = world->key_count;
        give_new_keys(world, key_ring_revoke, &world->store, world->now + chosen->skew);
        world->revoked_at = world->store.revoked_at;
        world->version++;
    }
}

/* What must hold */

static bool is_ready(const struct world *world, const struct replica *replica)
{
    return world->now < replica->trusted_until &&
           world->now + replica->skew < key_ring_last_expiry(&replica->held, PERIOD);
}

/* A replica learns of a revocation at its next read. */
static bool is_behind(struct world *world, struct replica *replica)
{
    bool behind = replica->held.revoked_at < world->revoked_at;
    replica->behind_for = behind && world->now >= world->down_until ? replica->behind_for + 1 : 0;
    if (replica->behind_for > READ_INTERVAL + 2)
        ck_abort_msg("revoked keys are still in use at %d", (int)(world->now - START));
    return behind;
}

static void sign_and_verify(struct world *world, struct replica *replica)
{
    if (!is_ready(world, replica) || is_behind(world, replica))
        return;
    int64_t now = world->now + replica->skew;
    int64_t limit = key_ring_last_expiry(&replica->held, PERIOD);
    int64_t expiry = now + PERIOD < limit ? now + PERIOD : limit;
    int64_t *last = &world->last_expiry[number_of(&replica->held.current.jwk)];
    *last = expiry > *last ? expiry : *last;
    for (int key = 0; key < world->key_count; key++) {
        bool revoked = key < world->first_unrevoked;
        if (world->last_expiry[key] <= now && !(revoked && key + 8 > world->first_unrevoked))
            continue;
        if (has_key(&replica->held, key) == revoked)
            ck_abort_msg("key %d %s at %d", key, revoked ? "has returned" : "is missing",
                         (int)(world->now - START));
        world->verified++;
    }
}

START_TEST(every_token_verifies_at_every_ready_replica_until_it_expires_or_is_revoked)
{
    struct world *world = memory_new(1, sizeof *world);
    world->random = (uint64_t)_i;
    for (size_t i = 0; i < REPLICAS; i++)
        world->replicas[i].skew = i == 0 ? -SKEW : i == 1 ? SKEW : below(world, 2 * SKEW) - SKEW;
    for (world->now = START; world->now < START + LENGTH; world->now++) {
        inject_faults(world);
        for (struct replica *each = world->replicas; each < world->replicas + REPLICAS; each++) {
            if (each->write_at && world->now >= each->write_at)
                write_store(world, each);
            else if (!each->write_at && world->now >= each->next_read && world->now >= each->down_until)
                read_store(world, each);
            sign_and_verify(world, each);
        }
    }
    ck_assert_int_gt(world->steps, 15);
    ck_assert_int_gt(world->repairs, 10);
    ck_assert_int_gt(world->conflicts, 0);
    ck_assert_int_gt(world->verified, LENGTH);
    for (size_t i = 0; i < REPLICAS; i++)
        forget(&world->replicas[i]);
    for (size_t i = 0; i < BACKUPS; i++)
        key_ring_free(&world->backups[i]);
    key_ring_free(&world->store);
    memory_free(world);
}
END_TEST

/* Where a new replica did not wait, as with a file, two histories must become one that loses no token. */
START_TEST(two_histories_converge_and_keep_every_key_that_has_signed)
{
    struct world *world = memory_new(1, sizeof *world);
    world->random = (uint64_t)_i;
    world->now = START;
    int signers[REPLICAS];
    for (size_t i = 0; i < REPLICAS; i++) {
        struct key_ring *ring = &world->replicas[i].held;
        for (int64_t time = START - below(world, 3 * PERIOD); time <= START; time += PERIOD)
            give_new_keys(world, key_ring_advance, ring, time);
        signers[i] = number_of(&ring->current.jwk);
    }
    for (int turn = 0; turn < 100; turn++) {
        struct replica *replica = &world->replicas[turn < 80 ? below(world, REPLICAS) : turn % REPLICAS];
        bool writes = key_ring_reconcile(&replica->held, &world->store, PERIOD, START, &replica->planned);
        ck_assert(!writes || turn < 80 + REPLICAS);
        key_ring_copy(&replica->planned, &world->store);
        key_ring_copy(&replica->planned, &replica->held);
    }
    for (size_t i = 0; i < REPLICAS; i++) {
        ck_assert(has_key(&world->store, signers[i]));
        ck_assert(holds_the_store(world, &world->replicas[i]));
        forget(&world->replicas[i]);
    }
    key_ring_free(&world->store);
    memory_free(world);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, every_token_verifies_at_every_ready_replica_until_it_expires_or_is_revoked, 0,
                        16);
    tcase_add_loop_test(tests, two_histories_converge_and_keep_every_key_that_has_signed, 0, 40);
}
