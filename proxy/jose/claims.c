#include "jose/claims.h"

#include "base/json_write.h"

enum { NOT_BEFORE_S = 60 }; /* for verifiers whose clock is behind, and who allow no leeway */

void claims_write(const struct claims *claims, struct text *out)
{
    OWNED_TEXT scope = { 0 };
    strings_join(claims->scopes, " ", &scope);
    text_add(out, "{");
    json_write_member(out, "iss", claims->issuer);
    json_write_member(out, "sub", claims->subject);
    json_write_list_member(out, "aud", claims->audiences);
    json_write_integer_member(out, "iat", claims->issued_at);
    json_write_integer_member(out, "nbf", claims->issued_at - NOT_BEFORE_S);
    json_write_integer_member(out, "exp", claims->expires_at);
    json_write_member(out, "jti", claims->jti);
    json_write_list_member(out, "scopes", claims->scopes);
    json_write_member(out, "scope", text_string(&scope));
    if (claims->idp)
        json_write_member(out, "idp", claims->idp);
    text_add(out, "}");
}

bool is_scope_token(const char *scope)
{
    return is_visible_word(scope) && !strpbrk(scope, "\"\\");
}
