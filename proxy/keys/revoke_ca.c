#include "keys/revoke_ca.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

enum { RESUMABLE_FOR_S = 3600 }; /* a later run is about another leak */

static enum revocation_finding judge(struct revocation *revocation, const struct store_result *read,
                                     struct error *error)
{
    struct ca_revocation *self = (struct ca_revocation *)revocation;
    struct stored_ca *found = &self->found;
    revocation_allow_for(revocation, revocation->store->period_s);
    stored_ca_free(found);
    if (!stored_ca_parse(read->found, found, error))
        return FOUND_DAMAGE;
    bool in_force = found->keys.certificate && found->revoked_at >= read->revoked_at;
    if (revocation->watching) {
        if (!in_force || !(stored_ca_same(found, &self->written) || stored_ca_follows(found, &self->written)))
            return FOUND_OLD_KEYS;
    } else if (!in_force || read->risk == RISK_RESTORED) {
        return FOUND_TOO_SOON;
    } else if (found->pending && llabs(clock_unix_seconds() - found->revoked_at) < RESUMABLE_FOR_S) {
        self->resumed = true;
    } else {
        return FOUND_OLD_KEYS;
    }
    stored_ca_copy(found, &self->written);
    return FOUND_NEW_KEYS;
}

static bool plan(struct revocation *revocation, int64_t on_record, struct text *out, int64_t *revoked_at,
                 struct error *error)
{
    struct ca_revocation *self = (struct ca_revocation *)revocation;
    /* The replicas would keep the same one. */
    const struct stored_ca *best =
        stored_ca_outranks(&self->written, &self->found) ? &self->written : &self->found;
    if (!best->keys.certificate)
        return fail(
            error,
            "%s is empty, and a CA that the old one has not signed would cut off the running pods; name "
            "the store that the replicas use, or restore it",
            revocation->store->name);
    if (best == &self->written && best->revoked_at >= on_record) {
        stored_ca_copy(best, &self->planned);
    } else {
        int64_t now = clock_unix_seconds();
        int64_t time = MAX(now, MAX(best->revoked_at, on_record) + 1); /* even by a slow clock */
        stored_ca_make(best, time, time, &self->planned);
        self->planned.pending = true;
        self->resumed = false;
    }
    stored_ca_write(&self->planned, out);
    *revoked_at = self->planned.revoked_at;
    return true;
}

static void written(struct revocation *revocation)
{
    struct ca_revocation *self = (struct ca_revocation *)revocation;
    stored_ca_copy(&self->planned, &self->written);
}

static void conclude(struct revocation *revocation, struct text *out, int64_t *revoked_at)
{
    struct ca_revocation *self = (struct ca_revocation *)revocation;
    if (!self->written.pending)
        return;
    self->written.pending = false;
    stored_ca_write(&self->written, out);
    *revoked_at = self->written.revoked_at;
}

const struct revocation_type ca_revocation_type = { "The new CA is stored.", judge, plan, written, conclude };

void ca_revocation_free(struct ca_revocation *self)
{
    revocation_free(&self->revocation);
    stored_ca_free(&self->found);
    stored_ca_free(&self->planned);
    stored_ca_free(&self->written);
}
