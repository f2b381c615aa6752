/* What turns claims into a token. Every kind looks the same from here. */
#pragma once

#include "jose/claims.h"
#include "jose/jwks.h"
#include "loop/dependency.h"

enum { MINT_TIMEOUT_MS = 5000 };

enum mint_status {
    MINT_BAD_ANSWER,
    MINT_UNAVAILABLE, /* waiting may help */
    MINT_REFUSED,     /* it works, but will not give this token */
    MINT_REFUSED_SCOPE,
    MINT_REFUSED_AUDIENCE,
    MINT_OK,
};

/* Borrowed for the length of the callback. */
struct minted {
    enum mint_status status;
    const char *error;
    const char *token;
    const char *id;
    int64_t life_ms; /* what is left of it, if the signer knows that better than the claims do; else 0 */
    /* What the token says. Unless the signer takes claims, any of it may be absent: NULL, or a time of 0. */
    const struct claims *claims;
};

/* The caller keeps this, and all that it points to, until `done` is called. */
struct mint {
    const struct claims *claims; /* for a signer that takes claims, or their scopes and audiences */
    const struct text *payload;  /* the same, as JSON */
    const char *role;            /* for one that takes a role */
    void (*done)(const struct minted *minted, void *arg);
    void *arg;
};

struct signer;

/* What a kind of signer can do. */
struct signer_type {
    const char *name;
    bool takes_claims;   /* we decide them */
    bool takes_role;     /* a rule names that, instead of scopes */
    bool takes_request;  /* it is told the scopes and audiences, and decides by itself */
    bool publishes_keys; /* through us */
    bool keys_may_lag;   /* another replica may sign with a key that we have not read yet */
    bool keys_expire;    /* it keeps `keys_trusted_until` and `last_expiry`, and signs only within them */
    bool answers_later;
    void (*mint)(struct signer *signer, const struct mint *mint); /* ends once, perhaps before it returns */
    void (*check)(void *signer);                                  /* one attempt; NULL if it has `keep` */
    void (*destroy)(struct signer *signer);                       /* fails the mints under way */
    /* The rest may be NULL. One that holds its tokens renews this one from now on, as the dependency that
     * it returns. */
    struct dependency *(*keep)(struct signer *signer, const struct claims *claims, bool vital);
    void (*describe)(const struct signer *signer, struct text *out); /* after its name, for `check` */
    void (*write_metrics)(const struct signer *signer, struct text *out);
};

/* The first member of each kind's own struct. */
struct signer {
    const struct signer_type *type;
    struct dependency *dependency;
    struct jwks keys; /* those we publish */
    struct text keys_json;
    int64_t keys_since;   /* changes when keys are revoked, not when they retire; 0 if it cannot tell which */
    int64_t keys_read_us; /* if they may lag: when the attempt began that last read them */
    int64_t keys_trusted_until; /* on the monotonic clock; later, it may have missed a revocation */
    int64_t last_expiry;        /* the latest `exp` that it may sign */
    int64_t longest_caching_s;  /* of its key set; 0 for the usual */
    bool unproven;              /* a single attempt passed, but only a mint could show that it can sign */
};

void signer_free(struct signer *signer);

/* Whether a token may be judged by `keys`. That holds while a signer is down, unless they expire. */
bool signer_keys_are_current(const struct signer *signer);

/* The time at a signer whose clock showed the whole second `its_s` at about our `unix_ms`. That is our own
 * time if the two agree, since it is finer, and else the latest that it can have been. */
int64_t signer_time_ms(int64_t its_s, int64_t unix_ms);

/* The rest is for the signers themselves. */

/* Each kind's options include these. */
struct signer_options {
    struct backoff backoff;
    int64_t grace_ms;
    const char *typ;  /* of a token's header */
    const char *peer; /* as in dependency_options */
};

void signer_start(struct signer *signer, struct loop *loop, const struct signer_options *common);
void signer_start_with(struct signer *signer, struct loop *loop, const char *peer,
                       struct dependency_policy policy);
void signer_publish(struct signer *signer, struct jwks *keys); /* takes the keys */
void mint_succeed(const struct mint *mint, const char *token);
void mint_fail(const struct mint *mint, enum mint_status status, const char *error);
