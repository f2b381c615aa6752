#include "sign/managed_signer.h"

#include "base/clock.h"
#include "base/log.h"
#include "keys/ring_keeper.h"
#include "sign/key_signer.h"

struct managed_signer {
    struct local_signer local;
    struct ring_keeper keeper;
};

static bool use_ring(void *arg, const struct key_ring *ring, int64_t trusted_until, struct error *error)
{
    struct managed_signer *self = arg;
    int64_t period = self->keeper.stored.period_s;
    OWNED_JWKS keys = { 0 };
    if (ring->generation > 0)
        key_ring_list(ring, &keys);
    if (ring->generation > 0 && !same_string(ring->current.jwk.kid, self->keeper.held.current.jwk.kid)) {
        if (!local_signer_load(&self->local, &keys, timestamp_format(ring->signs_until).text, error))
            return false;
        if (ring->signs_until > clock_unix_seconds() + 2 * period)
            log_write(
                LOG_LEVEL_WARN,
                "the next rotation is further off than KEY_ROTATION; that was lowered, or a clock is wrong",
                NULL);
    }
    signer_publish(&self->local.signer, &keys);
    self->local.signer.last_expiry = key_ring_last_expiry(ring, period);
    self->local.signer.keys_trusted_until = trusted_until;
    return true;
}

static void check(void *arg)
{
    struct managed_signer *self = arg;
    ring_keeper_attempt(&self->keeper);
}

static void describe(const struct signer *signer, struct text *out)
{
    const struct ring_keeper *keeper = &((const struct managed_signer *)signer)->keeper;
    if (keeper->held.generation == 0)
        text_add_format(out, "; %s is empty, and the proxy will fill it", keeper->stored.store->name);
    else
        text_add_format(out, "; the key %s in %s signs until %s", keeper->held.current.jwk.kid,
                        keeper->stored.store->name, timestamp_format(keeper->held.signs_until).text);
}

static void write_metrics(const struct signer *signer, struct text *out)
{
    const struct ring_keeper *keeper = &((const struct managed_signer *)signer)->keeper;
    if (keeper->held.generation == 0)
        return;
    struct metric metric = metric_begin(out, "key_store_read_timestamp_seconds", "gauge",
                                        "When the keys were last read from their store.");
    metric_sample(&metric, NULL, (uint64_t)keeper->read_at_unix);
    metric = metric_begin(out, "key_rotation_due_timestamp_seconds", "gauge",
                          "When the next key is due to take over.");
    metric_sample(&metric, NULL, (uint64_t)keeper->held.signs_until);
}

static void destroy(struct signer *signer)
{
    struct managed_signer *self = (struct managed_signer *)signer;
    ring_keeper_destroy(&self->keeper);
    jws_signer_free(self->local.current);
}

const struct signer_type managed_signer_type = { .name = "managed",
                                                 .takes_claims = true,
                                                 .publishes_keys = true,
                                                 .keys_may_lag = true,
                                                 .keys_expire = true,
                                                 .mint = local_signer_mint,
                                                 .check = check,
                                                 .destroy = destroy,
                                                 .describe = describe,
                                                 .write_metrics = write_metrics };

struct signer *managed_signer_new(struct loop *loop, const struct stored_ring *stored, struct jwks *imported,
                                  const struct signer_options *common)
{
    struct managed_signer *self = memory_new(1, sizeof *self);
    struct signer *signer = &self->local.signer;
    signer->type = &managed_signer_type;
    signer->longest_caching_s = (stored->period_s + 2) / 3;
    self->local.typ = common->typ;
    signer_start_with(signer, loop, stored->store->name,
                      policy_for_key_store(common->backoff, ring_read_interval_ms(stored->period_s)));
    self->keeper = (struct ring_keeper){
        .stored = *stored, .dependency = signer->dependency, .use = use_ring, .arg = self
    };
    jwks_replace(&self->keeper.imported, imported);
    return signer;
}
