/* The trust policy in force, with its issuers running. */
#pragma once

#include "jose/jwt.h"
#include "trust/issuer.h"

/* Others may read the fields. Nothing in `policy` may be kept once control returns to the loop. */
struct trust {
    struct loop *loop;
    struct issuer_options options;
    struct trust_policy *policy;
    struct strings roles; /* those that the rules name */
    struct quota quota;
    struct ca_file **early_files; /* opened for a policy that is not applied yet */
    size_t early_count;
    const char *reserved_subject; /* that of anonymous callers, if we write it; set by whoever makes this */
};

struct trust *trust_new(struct loop *loop, struct backoff required, struct backoff optional);
void trust_free(struct trust *trust);

/* Takes `policy` whatever the result. Unchanged issuers keep their state; on failure nothing changes. */
MUST_CHECK bool trust_apply(struct trust *trust, struct trust_policy *policy, struct error *error);

/* Opens some of the CA files that `policy` names, so that trust_apply() is quick. True once none is left.
 * They stay open until trust_end_preparing(). */
bool trust_prepare(struct trust *trust, const struct trust_policy *policy);
void trust_end_preparing(struct trust *trust);

/* For a file that cannot be used, though its issuers are sound. If these `urls` only leave out some that are
 * in force, those admit nobody from now on. A URL that is new may be a slip, and then nothing changes. */
void trust_cut_off_others(struct trust *trust, const struct strings *urls);

enum verdict {
    VERDICT_GRANTED,
    VERDICT_INVALID,
    VERDICT_UNRESOLVED,  /* a fetch may change these three */
    VERDICT_KEY_DIFFERS, /* an issuer may replace a key and keep its kid */
    VERDICT_KEY_UNKNOWN,
    VERDICT_NO_RULE,
};

struct judgement {
    enum verdict verdict;
    const struct trusted_issuer *issuer; /* NULL if it is not configured */
    const struct rule *rule;             /* NULL unless granted */
    bool subject_is_reserved;            /* why no rule was tried */
};

/* Judges a parsed token by the keys in hand. `error` says why not, and tells nothing of the rules. */
struct judgement trust_judge(const struct trust *trust, struct jwt *jwt, int64_t now, struct error *error);
