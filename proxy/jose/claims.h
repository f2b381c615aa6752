/* What a token of ours says (RFC 7519). */
#pragma once

#include "base/string_list.h"

enum { TOKEN_MAX_SIZE = 16 * 1024 };

/* Private claims, with collision-resistant names (RFC 7519 section 4.2). */
#define GATE_CLAIM "token-issuer.internal/gate"
#define CALLER_CLAIM "token-issuer.internal/caller" /* every service token has it, and no other */
#define ANCESTORS_CLAIM "token-issuer.internal/ancestors"

#define SERVICES_PATH "/services" /* follows TOKEN_ISSUER in the `iss` of a service token */

/* Everything is borrowed. */
struct claims {
    const char *issuer;
    const char *subject;
    const char *idp;   /* the caller's issuer; NULL for an anonymous caller */
    const char *actor; /* the caller's own subject there, if `subject` stands in its place; else NULL */
    const char *gate;  /* if it is made for a backend, the only gate that accepts it; else NULL */
    const char *jti;
    const struct strings *audiences;
    const struct strings *scopes;
    int64_t issued_at;
    int64_t expires_at;
    bool has_client_id;
    bool omits_scopes;
    const char *added; /* more members, as JSON with a comma before each; may be NULL */
};

void claims_write(const struct claims *claims, struct text *out);

bool claim_is_written(const char *name); /* by us, without a rule's add_claims */

/* True for a name that we write or that changes what a token is. Letter case does not count, since Go's
 * decoder would take "Sub" for "sub". */
bool claim_is_reserved(const char *name);

/* RFC 6749 section 3.3. A scope with a space in it would read as two in the `scope` claim. */
bool is_scope_token(const char *scope);
