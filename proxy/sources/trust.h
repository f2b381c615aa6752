/* The trust policy in force, with its issuers running. */
#pragma once

#include "issuers/issuer.h"
#include "jose/jwt.h"

enum { MAX_CLUSTER_NAMES = 16 };

/* Others may read the fields. Nothing in `policy` may be kept once control returns to the loop. */
struct trust {
    struct loop *loop;
    struct issuer_options options;
    struct trust_policy *policy;
    struct strings roles;         /* those that the rules name */
    struct strings cluster_names; /* each `iss` that the pod's token has had, the present one last */
    int64_t taken_until[MAX_CLUSTER_NAMES]; /* for each former one, in Unix seconds */
    struct periodic cluster_poll;           /* its user starts it */
};

struct trust *trust_new(struct loop *loop, struct backoff required, struct backoff optional);
void trust_free(struct trust *trust);

/* Takes `policy` whatever the result. Unchanged issuers keep their state; on failure nothing changes. */
MUST_CHECK bool trust_apply(struct trust *trust, struct trust_policy *policy, struct error *error);

/* The same for a `policy` from the text of the one in force. The issuers that were cut off stay so. */
MUST_CHECK bool trust_amend(struct trust *trust, struct trust_policy *policy, struct error *error);

/* Notes the `iss` of the pod's token. True if that is news, which the policy in force does not know. */
bool trust_note_cluster_name(struct trust *trust, const char *name, int64_t now);

/* For a file that cannot be used, though its issuers are sound. If these `urls` only leave out some that are
 * in force, those admit nobody from now on. A URL that is new may be a typo, and then nothing changes. */
void trust_cut_off_others(struct trust *trust, const struct strings *urls);

/* For an entry of the policy in force. */
struct issuer *trust_running_issuer(const struct trust *trust, const struct trusted_issuer *entry);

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
