/* Who is asking, and what they may have. */
#pragma once

#include "api/api.h"

/* It keeps what is known even of a caller who is refused, for the audit line. It does not keep the token's
 * claims, which parsed can be a hundred times its size. */
struct caller {
    char *peer;
    struct client_identity certificate;
    bool showed_token;
    char *name; /* the `sub` that we give it; NULL unless verified or admitted as anonymous */
    char *idp;  /* NULL unless its token is verified; the next two go with it */
    int64_t expires_at;
    char *rule;
};

void caller_init(struct caller *caller, const struct request *request); /* a zeroed one */
void caller_free(struct caller *caller);

/* Its name, or "anonymous", or "unverified". */
const char *caller_label(const struct caller *caller);

/* Returns the caller's grant, valid until control returns to the loop. Or returns NULL, and then sets
 * `may_help` to the issuer whose next fetch could change the answer, if there is one. */
const struct grant *caller_identify(struct caller *caller, const struct call *call, const struct text *token,
                                    struct dependency **may_help, struct denial *denial);

/* Only a caller that was identified is charged, so nobody can spend another's share. */
MUST_CHECK bool caller_within_rate(const struct caller *caller, const struct call *call,
                                   struct denial *denial);
