#include "keys/key_ring.h"

#include <sys/param.h>

enum { MOST_READ_INTERVAL_MS = 10 * 1000, MOST_SKEW_MS = 5 * 60 * 1000, MOST_TRUSTED_MS = 60 * 60 * 1000 };
enum { LONGEST_PUT_OFF_S = 31 * 24 * 3600 };

static struct jwk take(struct jwk *jwk)
{
    struct jwk taken = *jwk;
    *jwk = (struct jwk){ 0 };
    return taken;
}

void key_ring_free(struct key_ring *ring)
{
    jwk_free(&ring->current.jwk);
    jwk_free(&ring->next);
    for (size_t i = 0; i < ring->previous_count; i++)
        jwk_free(&ring->previous[i].jwk);
    *ring = (struct key_ring){ 0 };
}

void key_ring_copy(const struct key_ring *ring, struct key_ring *out)
{
    key_ring_free(out);
    if (ring->generation == 0)
        return;
    *out = *ring;
    out->current.jwk = jwk_copy(&ring->current.jwk);
    out->next = jwk_copy(&ring->next);
    for (size_t i = 0; i < ring->previous_count; i++)
        out->previous[i].jwk = jwk_copy(&ring->previous[i].jwk);
}

bool key_ring_has(const struct key_ring *ring, const char *kid)
{
    for (size_t i = 0; i < ring->previous_count; i++)
        if (same_string(ring->previous[i].jwk.kid, kid))
            return true;
    return same_string(ring->current.jwk.kid, kid) || same_string(ring->next.kid, kid);
}

void key_ring_list(const struct key_ring *ring, struct jwks *out)
{
    jwks_add(out, jwk_copy(&ring->current.jwk));
    jwks_add(out, jwk_copy(&ring->next));
    for (size_t i = 0; i < ring->previous_count; i++)
        jwks_add(out, jwk_copy(&ring->previous[i].jwk));
}

/* The schedule */

/* By how much the replicas' clocks may differ. */
static int64_t skew_ms(int64_t period)
{
    return MIN(period * 1000 / 6, MOST_SKEW_MS);
}

int64_t ring_read_interval_ms(int64_t period)
{
    return MIN(period * 1000 / 6, MOST_READ_INTERVAL_MS);
}

/* Two steps cannot pass meanwhile, so a ready replica knows every key that another may sign with. */
int64_t ring_trusted_ms(int64_t period)
{
    return MIN(period * 1000 - skew_ms(period), MOST_TRUSTED_MS);
}

/* So a token has expired by every clock when the fastest drops its key. */
static int64_t last_expiry(const struct ring_key *key, int64_t period)
{
    return key->published_until - skew_ms(period) / 1000;
}

int64_t key_ring_period(const struct key_ring *ring)
{
    return ring->current.published_until - ring->signs_until;
}

int64_t key_ring_last_expiry(const struct key_ring *ring, int64_t period)
{
    return last_expiry(&ring->current, MIN(period, key_ring_period(ring))); /* it may have been raised */
}

size_t key_ring_keys_due(const struct key_ring *ring, int64_t now)
{
    return ring->generation == 0 ? 2 : now >= ring->signs_until;
}

/* When the current key became so, by the clock of whoever made it so. */
static int64_t last_step(const struct key_ring *ring)
{
    return ring->signs_until - key_ring_period(ring);
}

static void date_current(struct key_ring *ring, int64_t since, int64_t period)
{
    ring->signs_until = since + period;
    ring->current.published_until = ring->signs_until + period;
}

static void make_current(struct key_ring *ring, struct jwk current, struct jwk next, int64_t period,
                         int64_t now)
{
    ring->current.jwk = current;
    date_current(ring, now, period);
    ring->next = next;
    ring->generation++;
}

static void add_previous(struct key_ring *ring, struct jwk jwk, int64_t published_until)
{
    if (ring->previous_count == RING_MAX_PREVIOUS) { /* the oldest goes */
        jwk_free(&ring->previous[0].jwk);
        memmove(ring->previous, ring->previous + 1, --ring->previous_count * sizeof *ring->previous);
    }
    ring->previous[ring->previous_count++] = (struct ring_key){ jwk, published_until };
}

void key_ring_advance(struct key_ring *ring, struct jwk *fresh, int64_t period, int64_t now)
{
    if (ring->generation == 0) {
        ring->created_at = now;
        make_current(ring, take(&fresh[0]), take(&fresh[1]), period, now);
        return;
    }
    /* A step is late after downtime, or by a clock that is ahead. So it drops only what an earlier one could.
     */
    bool late = now - ring->signs_until > (skew_ms(period) + MOST_READ_INTERVAL_MS) / 1000;
    int64_t surely_past = late ? last_step(ring) : now;
    size_t kept = 0;
    for (size_t i = 0; i < ring->previous_count; i++)
        if (ring->previous[i].published_until > surely_past)
            ring->previous[kept++] = ring->previous[i];
        else
            jwk_free(&ring->previous[i].jwk);
    ring->previous_count = kept;
    add_previous(ring, ring->current.jwk, ring->current.published_until);
    make_current(ring, ring->next, take(&fresh[0]), period, now);
}

void key_ring_revoke(struct key_ring *ring, struct jwk *fresh, int64_t period, int64_t now)
{
    int64_t generation = ring->generation;
    int64_t time = MAX(now, MAX(ring->revoked_at + 1, ring->created_at)); /* even by a slow clock */
    key_ring_free(ring);
    *ring = (struct key_ring){ .generation = generation, .created_at = time, .revoked_at = time };
    make_current(ring, take(&fresh[0]), take(&fresh[1]), period, now);
}

void key_ring_import(struct key_ring *ring, const struct jwks *in_use, struct jwk *fresh, int64_t period,
                     int64_t now)
{
    for (size_t i = 1; i < in_use->count; i++)
        add_previous(ring, jwk_copy(&in_use->keys[i]), now + period);
    make_current(ring, jwk_copy(&in_use->keys[0]), take(&fresh[0]), period, now);
}

/* Dates that a wrong clock wrote */

static bool is_ahead(const struct key_ring *ring, int64_t now)
{
    return ring->generation > 0 && last_step(ring) > now + skew_ms(key_ring_period(ring)) / 1000 + 1;
}

/* As if its last step had been taken now. */
static void pull_back(struct key_ring *ring, int64_t now)
{
    int64_t period = key_ring_period(ring);
    /* Release 0.1.0 also put a step off, after KEY_ROTATION was lowered. Its previous key has a true date. */
    bool previous_too = last_step(ring) - now > LONGEST_PUT_OFF_S;
    for (size_t i = 0; previous_too && i < ring->previous_count; i++)
        if (ring->previous[i].published_until <= ring->signs_until)
            ring->previous[i].published_until = MIN(ring->previous[i].published_until, now + period);
    ring->created_at = MIN(ring->created_at, now);
    date_current(ring, now, period);
}

/* Gives both rings dates that fit our clock, and returns whether `found` changed. Where a key is dated two
 * ways we keep our own, so replicas whose clocks disagree rewrite dates, but do not race through keys. */
static bool redate(struct key_ring *held, struct key_ring *found, int64_t now)
{
    bool same_key = held->generation > 0 && same_string(held->current.jwk.kid, found->current.jwk.kid);
    bool held_fits = same_key && !is_ahead(held, now) && now < held->signs_until;
    bool changes = is_ahead(found, now) || (held_fits && now >= found->signs_until);
    if (is_ahead(found, now))
        pull_back(found, now);
    if (changes && held_fits)
        date_current(found, last_step(held), key_ring_period(held));
    if (is_ahead(held, now))
        pull_back(held, same_key ? MIN(now, last_step(found)) : now);
    return changes;
}

/* Two versions of one store */

static bool outranks(const struct key_ring *a, const struct key_ring *b)
{
    if (a->revoked_at != b->revoked_at)
        return a->revoked_at > b->revoked_at;
    return a->generation != b->generation ? a->generation > b->generation : a->created_at < b->created_at;
}

/* Returns whether `ring` had to change, so that the tokens of `key` verify until they expire. */
static bool keep_published(struct key_ring *ring, const struct ring_key *key, int64_t period, int64_t now)
{
    if (last_expiry(key, period) <= now || same_string(ring->next.kid, key->jwk.kid))
        return false;
    struct ring_key *known = same_string(ring->current.jwk.kid, key->jwk.kid) ? &ring->current : NULL;
    for (size_t i = 0; !known && i < ring->previous_count; i++)
        known = same_string(ring->previous[i].jwk.kid, key->jwk.kid) ? &ring->previous[i] : NULL;
    if (known ? known->published_until >= key->published_until : ring->previous_count == RING_MAX_PREVIOUS)
        return false;
    if (known)
        known->published_until = key->published_until;
    else
        add_previous(ring, jwk_copy(&key->jwk), key->published_until);
    return true;
}

bool key_ring_upholds(const struct key_ring *found, const struct key_ring *written, int64_t now)
{
    if (found->revoked_at != written->revoked_at) /* one from the future is an old one, by a wrong clock */
        return found->revoked_at > written->revoked_at && found->revoked_at <= now + 1;
    bool upholds = key_ring_has(written, found->current.jwk.kid);
    for (size_t i = 0; i < found->previous_count; i++)
        upholds = upholds && key_ring_has(written, found->previous[i].jwk.kid);
    return upholds;
}

/* A store that was emptied or restored can get a second history, whose keys have signed too. They stay
 * published, unless a revocation may have meant them. */
static bool absorb(struct key_ring *ring, const struct key_ring *other, int64_t period, int64_t now)
{
    bool spared = other->revoked_at == ring->revoked_at ||
                  other->created_at > ring->revoked_at + skew_ms(period) / 1000;
    if (other->generation == 0 || !spared)
        return false;
    period = MIN(period, key_ring_period(other));
    bool changed = keep_published(ring, &other->current, period, now);
    for (size_t i = 0; i < other->previous_count; i++)
        changed = keep_published(ring, &other->previous[i], period, now) || changed;
    if (changed) {
        ring->generation++;
        ring->created_at = MIN(ring->created_at, other->created_at);
    }
    return changed;
}

bool key_ring_reconcile(const struct key_ring *held, const struct key_ring *found, int64_t period,
                        int64_t now, struct key_ring *out)
{
    bool undone = outranks(held, found);
    key_ring_copy(undone ? held : found, out);
    return absorb(out, undone ? found : held, period, now) || undone;
}

struct key_plan key_ring_plan(const struct key_ring *held, const struct key_ring *found,
                              enum restore_risk risk, int64_t period, int64_t now, struct key_ring *planned)
{
    if (risk == RISK_RESTORED && held->generation == 0) {
        key_ring_free(planned);
        return (struct key_plan){ .waits = true };
    }
    OWNED_KEY_RING ours = { 0 };
    OWNED_KEY_RING theirs = { 0 };
    key_ring_copy(held, &ours);
    key_ring_copy(found, &theirs);
    bool redates = redate(&ours, &theirs, now);
    bool repairs = key_ring_reconcile(&ours, &theirs, period, now, planned);
    planned->generation += redates;
    bool revoked = found->revoked_at > held->revoked_at; /* which waits for no write */
    bool backdated = redates && now >= found->signs_until;
    size_t due = key_ring_keys_due(planned, now);
    return (struct key_plan){ .uses_found = found->generation > 0 && (!(repairs || backdated) || revoked),
                              .repairs = repairs,
                              .redates = redates,
                              .writes = repairs || ((due > 0 || redates) && risk == RISK_NONE),
                              .waits = due > 0 && risk != RISK_NONE,
                              .new_keys = due };
}
