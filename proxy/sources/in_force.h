/* The trust policy in force, with its issuers running. */
#pragma once

#include "issuers/issuer_set.h"
#include "kube/cluster.h"
#include "sources/access_policies.h"
#include "sources/configmap_source.h"
#include "sources/salvage.h"

enum { MAX_CLUSTER_NAMES = 16 };

/* Others may read the fields. Nothing in `policy` may be kept once control returns to the loop. */
struct trust {
    struct trust_policy *policy;
    struct strings roles;                    /* those that the rules name */
    struct access_policies *access_policies; /* NULL if they are off; freed with it */
    struct issuer_options issuer_options;
    struct issuer_set running;
    bool cut_off[MAX_ISSUERS]; /* for each of the policy's issuers; see trust_cut_off_others() */

    /* Where it comes from. sources/file_source.c fills these in. */
    const char *path;
    struct configmap_source *configmap; /* NULL for a file; else `policy` is NULL until a good one is read */
    struct error first_error;           /* why it is, once a bad one has been */
    struct watch *watch;
    struct trust_file_options options;
    struct trust_record record;
    struct cluster cluster;
    struct error cluster_error;
    int64_t taken_until[MAX_CLUSTER_NAMES]; /* for each former name of the cluster, in Unix seconds */
    struct periodic cluster_poll;
};

struct trust *trust_new(struct loop *loop, struct backoff required, struct backoff optional);
void trust_free(struct trust *trust);

enum policy_origin {
    POLICY_NEW,
    POLICY_AMENDED, /* from the text of the one in force, so the issuers that were cut off stay so */
};

/* Takes `policy` whatever the result. Unchanged issuers keep their state; on failure nothing changes. */
MUST_CHECK bool trust_apply(struct trust *trust, struct trust_policy *policy, enum policy_origin origin,
                            struct error *error);

/* For a file that cannot be used, though its issuers are sound. If these `urls` only leave out some that are
 * in force, those admit nobody from now on. A URL that is new may be a typo, and then nothing changes. */
void trust_cut_off_others(struct trust *trust, const struct strings *urls);

/* Whether nothing can be decided yet. `trust` may be NULL. */
static inline bool trust_is_awaited(const struct trust *trust)
{
    return trust && !trust->policy;
}

#define TRUST_IS_AWAITED "the trust policy has not been loaded yet; try again, or see /readyz?verbose"

/* For an entry of the policy in force. */
bool trust_is_cut_off(const struct trust *trust, const struct trusted_issuer *entry);
struct issuer *trust_running_issuer(const struct trust *trust, const struct trusted_issuer *entry);

/* The services in force: the trust file's, which change only with the loop's epoch, and then the
 * AccessPolicies. `trust` and `name` may be NULL. */
bool trust_has_services(const struct trust *trust); /* perhaps none yet, but svc:// names one */
const struct service_policy *trust_find_service(const struct trust *trust, const char *name);

/* The dependency without which any answer about a service would be a guess, or NULL. */
struct dependency *trust_services_awaited(const struct trust *trust);

/* Whether its ConfigMap has gone unconfirmed for so long that we may have missed a revocation. Takes NULL. */
bool trust_is_outdated(const struct trust *trust);

/* How long ago all its sources were last known to be current. A file always is. */
int64_t trust_age_ms(const struct trust *trust);

enum verification {
    TOKEN_INVALID,
    TOKEN_ISSUER_UNRESOLVED, /* a fetch may change these three */
    TOKEN_KEY_UNKNOWN,
    TOKEN_KEY_DIFFERS, /* an issuer may replace a key and keep its kid */
    TOKEN_GENUINE,
};

/* Checks a parsed token against the keys in hand, and looks at no rule. `issuer` is set to the one that it
 * names, or to NULL if that is not configured. */
MUST_CHECK enum verification trust_verify(const struct trust *trust, struct jwt *jwt, int64_t now,
                                          const struct trusted_issuer **issuer, struct error *error);
