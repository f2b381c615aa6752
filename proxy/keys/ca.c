#include "keys/ca.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "keys/certificates.h"
#include "keys/key_ring.h"
#include "keys/store_cycle.h"

struct ca {
    struct store_cycle cycle;
    struct dependency *dependency;
    struct stored_ca held;
    struct stored_ca
        revoked;            /* the latest that we know; it only signs a successor, if the true one is lost */
    struct stored_ca found; /* these three: in this attempt */
    struct stored_ca planned;
    bool is_new;
    int64_t read_at_unix;
};

static void adopt(struct ca *self, const struct stored_ca *ca)
{
    if (!stored_ca_same(ca, &self->held)) {
        bool replaces = self->held.keys.certificate != NULL;
        LOG(replaces ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, replaces ? "the CA is replaced" : "CA loaded",
            LOG_STRING("fingerprint", certificate_fingerprint(ca->keys.certificate).text));
        loop_announce(self->dependency->loop, CHANGE_TRUST);
    }
    stored_ca_copy(ca, &self->held);
    stored_ca_free(&self->revoked);
    self->read_at_unix = clock_unix_seconds();
}

static void set_aside(struct ca *self, struct stored_ca *ca)
{
    if (stored_ca_outranks(ca, &self->revoked))
        stored_ca_copy(ca, &self->revoked);
    stored_ca_free(ca);
}

static bool parse(void *arg, const struct text *text, struct store_copies *copies, struct error *error)
{
    struct ca *self = arg;
    stored_ca_free(&self->found);
    bool ok = stored_ca_parse(text, &self->found, error);
    copies->found = self->found.keys.certificate ? self->found.revoked_at : STORE_NO_COPY;
    copies->held = self->held.keys.certificate ? self->held.revoked_at : STORE_NO_COPY;
    return ok;
}

static enum store_step plan(void *arg, const struct store_reading *reading, struct error *error)
{
    (void)error;
    struct ca *self = arg;
    if (reading->found_is_revoked)
        set_aside(self, &self->found);
    if (reading->held_is_revoked) {
        log_write(LOG_LEVEL_WARN, "the CA is revoked, and the store has lost the new one", NULL);
        set_aside(self, &self->held);
        loop_announce(self->dependency->loop, CHANGE_TRUST);
        self->cycle.watched_ms = 0; /* another replica may have it */
        return STORE_WAIT;
    }
    self->is_new = false;
    if (stored_ca_outranks(&self->held, &self->found)) {
        stored_ca_copy(&self->held, &self->planned);
        return STORE_WRITE;
    }
    if (reading->risk == RISK_RESTORED && !self->held.keys.certificate)
        return STORE_WAIT;
    if (self->found.keys.certificate) {
        adopt(self, &self->found);
        stored_ca_copy(&self->found, &self->planned);
        /* No rotation would ever bring a lost record back. */
        return self->found.revoked_at > reading->revoked_at ? STORE_WRITE : STORE_KEEP;
    }
    if (reading->risk != RISK_NONE || (reading->revoked_at > 0 && !reading->has_watched))
        return STORE_WAIT;
    /* Dated so that it yields to the CA that the revocation made, if a replica still has that. */
    int64_t now = clock_unix_seconds();
    stored_ca_make(&self->revoked, MAX(now, reading->revoked_at + 1), reading->revoked_at, &self->planned);
    self->is_new = true;
    if (self->cycle.only_checking) /* so that what depends on a CA can be checked too */
        adopt(self, &self->planned);
    return STORE_WRITE;
}

static void write_planned(void *arg)
{
    struct ca *self = arg;
    OWNED_TEXT text = { 0 };
    stored_ca_write(&self->planned, &text);
    store_cycle_write(&self->cycle, &text, self->planned.revoked_at);
}

static void end_attempt(void *arg, enum store_end end, struct attempt_result result)
{
    struct ca *self = arg;
    if (end == STORE_WRITTEN) {
        LOG(self->is_new ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
            self->is_new ? "CA store written" : "CA store repaired, as it was emptied or restored",
            LOG_STRING("store", self->cycle.store->name));
        adopt(self, &self->planned);
    } else if (end == STORE_UNWRITTEN && stored_ca_same(&self->found, &self->held)) {
        /* The store has the CA, and lacks only its record, as a read-only copy does. */
        LOG(LOG_LEVEL_WARN, "the CA's revocation is not on record, so a restore could undo it",
            LOG_STRING("error", result.error));
        result = (struct attempt_result){ .outcome = OUTCOME_OK };
    }
    stored_ca_free(&self->found);
    stored_ca_free(&self->planned);
    result.refresh_ms = with_jitter(ring_read_interval_ms(self->cycle.store->period_s));
    result.invalidates = result.outcome != OUTCOME_OK && !self->held.keys.certificate;
    dependency_finish(self->dependency, &result);
}

static void attempt(void *arg)
{
    store_cycle_start(&((struct ca *)arg)->cycle);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)notes;
    const struct ca *self = arg;
    const struct stored_ca *ca = &self->held;
    if (!ca->keys.certificate)
        return;
    if (self->is_new) {
        text_add_format(found, "%s %s, and the proxy will make a CA", self->cycle.store->name,
                        ca->keys.links ? "holds a revoked CA" : "is empty");
        return;
    }
    text_add_format(found, "the CA in %s was made at %s, and has the SHA-256 fingerprint %s",
                    self->cycle.store->name, timestamp_format(ca->created_at).text,
                    certificate_fingerprint(ca->keys.certificate).text);
    if (ca->keys.links)
        text_add_format(found, "; links to earlier CAs: %d of at most %d", sk_X509_num(ca->keys.links),
                        CA_MAX_LINKS);
}

struct ca *ca_new(struct loop *loop, struct key_store *store, struct backoff backoff)
{
    static const struct store_user user = { parse, plan, write_planned, end_attempt };
    struct ca *self = memory_new(1, sizeof *self);
    self->cycle = (struct store_cycle){
        .store = store, .user = &user, .arg = self, .only_checking = loop->single_attempt
    };
    struct dependency_options options = {
        .kind = KIND_CA,
        .name = "ca",
        .peer = store->name,
        .gates_readiness = true,
        .policy = policy_for_key_store(backoff, ring_read_interval_ms(store->period_s)),
        .attempt = attempt,
        .describe = describe,
        .arg = self,
    };
    self->dependency = dependency_new(loop, &options);
    return self;
}

void ca_free(struct ca *ca)
{
    if (!ca)
        return;
    dependency_stop(ca->dependency);
    ca->cycle.store->destroy(ca->cycle.store);
    dependency_free(ca->dependency);
    stored_ca_free(&ca->held);
    stored_ca_free(&ca->revoked);
    stored_ca_free(&ca->found);
    stored_ca_free(&ca->planned);
    memory_free(ca);
}

const struct ca_keys *ca_current(const struct ca *ca)
{
    return ca->held.keys.certificate ? &ca->held.keys : NULL;
}

struct dependency *ca_dependency(const struct ca *ca)
{
    return ca->dependency;
}

void ca_write_metrics(const struct ca *ca, struct text *out)
{
    if (ca->read_at_unix == 0)
        return;
    struct metric metric = metric_begin(out, "ca_store_read_timestamp_seconds", "gauge",
                                        "When the CA was last read from its store.");
    metric_sample(&metric, NULL, (uint64_t)ca->read_at_unix);
}
