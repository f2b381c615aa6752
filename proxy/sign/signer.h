/* What turns claims into a token. The three kinds look the same from here. */
#pragma once

#include "jose/claims.h"
#include "jose/jwks.h"
#include "loop/dependency.h"

enum { MINT_TIMEOUT_MS = 5000 };

enum signer_kind { SIGNER_KEY, SIGNER_PLUGIN, SIGNER_TRANSIT };

enum mint_status {
    MINT_OK,
    MINT_UNAVAILABLE, /* waiting may help */
    MINT_BAD_ANSWER,
};

/* Borrowed for the length of the callback. */
struct minted {
    enum mint_status status;
    const char *error;
    const char *token;
    const char *id;
    /* What the token says. From the plugin any of it may be absent: NULL, or a time of 0. */
    const struct claims *claims;
};

/* The caller keeps this, and all that it points to, until `done` is called. */
struct mint {
    struct claims claims; /* the plugin ignores them */
    const char *role;     /* the plugin's only input */
    void (*done)(const struct minted *minted, void *arg);
    void *arg;
};

/* The first member of each kind's own struct. */
struct signer {
    enum signer_kind kind;
    void (*mint)(struct signer *signer, const struct mint *mint); /* ends once, perhaps before it returns */
    void (*destroy)(struct signer *signer);                       /* fails the mints under way */
    struct dependency *dependency;
    struct jwks keys; /* those we publish; the plugin's are not known to us */
    struct text keys_json;
    bool unproven; /* a single attempt passed, but only a mint could show that it can sign */
};

void signer_free(struct signer *signer);
const char *signer_kind_name(enum signer_kind kind);

/* The rest is for the signers themselves. */

/* Each kind's options include these. */
struct signer_timing {
    struct backoff backoff;
    int64_t grace_ms;
};

void signer_start(struct signer *signer, struct loop *loop, const struct signer_timing *timing,
                  void (*check)(void *signer));
void signer_publish(struct signer *signer, struct jwks *keys); /* takes the keys */
void mint_succeed(const struct mint *mint, const char *token);
void mint_fail(const struct mint *mint, enum mint_status status, const char *error);
