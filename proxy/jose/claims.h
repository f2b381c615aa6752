/* What a token of ours says (RFC 7519). */
#pragma once

#include "base/string_list.h"

/* Everything is borrowed. */
struct claims {
    const char *issuer;
    const char *subject;
    const char *idp; /* the caller's issuer; NULL for an anonymous caller */
    const char *jti;
    const struct strings *audiences;
    const struct strings *scopes;
    int64_t issued_at;
    int64_t expires_at;
};

void claims_write(const struct claims *claims, struct text *out);

/* RFC 6749 section 3.3. A scope with a space in it would read as two in the `scope` claim. */
bool is_scope_token(const char *scope);
