#include "keys/revoke_keys.h"

#include <sys/param.h>

#include "base/clock.h"
#include "keys/fresh_keys.h"
#include "keys/key_ring_json.h"

static enum revocation_finding judge(struct revocation *revocation, const struct store_result *read,
                                     struct error *error)
{
    struct key_revocation *self = (struct key_revocation *)revocation;
    key_ring_free(&self->found);
    if (!key_ring_parse(read->found, &self->found, error))
        return FOUND_DAMAGE;
    if (!revocation->watching || !key_ring_upholds(&self->found, &self->written, clock_unix_seconds()))
        return FOUND_OLD_KEYS;
    key_ring_copy(&self->found, &self->written);
    return FOUND_NEW_KEYS;
}

static bool plan(struct revocation *revocation, int64_t on_record, struct text *out, int64_t *revoked_at,
                 struct error *error)
{
    struct key_revocation *self = (struct key_revocation *)revocation;
    struct key_store *store = revocation->store;
    const struct key_ring *found = &self->found;
    if (found->generation > 0) {
        store->period_s = self->keeps_period ? key_ring_period(found) : store->period_s;
        self->makes_rsa = self->keeps_algorithm ? found->next.kind == KEY_RSA : self->makes_rsa;
        self->keeps_period = self->keeps_algorithm = false; /* a later read may find an older copy */
    }
    revocation_allow_for(revocation, MAX(store->period_s, key_ring_period(found)));
    struct jwk fresh[RING_MOST_NEW_KEYS] = { { 0 } };
    atomic_bool stop = false; /* a command may block, and a signal ends it */
    if (!fresh_keys_make(self->makes_rsa, fresh, COUNT_OF(fresh), &stop))
        return fail(error, "OpenSSL could not make a key");
    key_ring_copy(found, &self->planned);
    self->planned.generation = MAX(found->generation, self->written.generation);
    self->planned.revoked_at = MAX(MAX(found->revoked_at, on_record), self->written.revoked_at);
    key_ring_revoke(&self->planned, fresh, store->period_s, clock_unix_seconds());
    key_ring_write(&self->planned, out);
    *revoked_at = self->planned.revoked_at;
    return true;
}

static void written(struct revocation *revocation)
{
    struct key_revocation *self = (struct key_revocation *)revocation;
    key_ring_copy(&self->planned, &self->written);
}

const struct revocation_type key_revocation_type = { "The new keys are stored.", judge, plan, written, NULL };

void key_revocation_free(struct key_revocation *self)
{
    revocation_free(&self->revocation);
    key_ring_free(&self->found);
    key_ring_free(&self->planned);
    key_ring_free(&self->written);
}
