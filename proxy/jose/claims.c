#include "jose/claims.h"

#include <strings.h>

#include "base/json_write.h"

enum { NOT_BEFORE_S = 60 }; /* for verifiers whose clock is behind, and who allow no leeway */
enum { USUAL_SIZE = 448 };  /* without the scopes */

void claims_write(const struct claims *claims, struct text *out)
{
    OWNED_TEXT scope = { 0 };
    strings_join(claims->scopes, " ", &scope);
    text_grow(out, out->length + USUAL_SIZE + 2 * scope.length);
    text_add(out, "{");
    json_write_member(out, "iss", claims->issuer);
    json_write_member(out, "sub", claims->subject);
    json_write_list_member(out, "aud", claims->audiences);
    json_write_integer_member(out, "iat", claims->issued_at);
    json_write_integer_member(out, "nbf", claims->issued_at - NOT_BEFORE_S);
    json_write_integer_member(out, "exp", claims->expires_at);
    json_write_member(out, "jti", claims->jti);
    if (!claims->omits_scopes) {
        json_write_list_member(out, "scopes", claims->scopes);
        json_write_member(out, "scope", text_string(&scope));
    }
    if (claims->idp)
        json_write_member(out, "idp", claims->idp);
    if (claims->has_client_id) /* RFC 9068 section 2.2 */
        json_write_member(out, "client_id", claims->subject);
    if (claims->actor) { /* RFC 8693 section 4.1 */
        text_add(out, ",\"act\":{");
        json_write_member(out, "iss", claims->idp);
        json_write_member(out, "sub", claims->actor);
        text_add(out, "}");
    }
    if (claims->gate)
        json_write_member(out, GATE_CLAIM, claims->gate);
    text_add(out, claims->added ? claims->added : "");
    text_add(out, "}");
}

static const char *const written[] = { "iss", "sub",       "aud",      "exp",           "nbf",
                                       "iat", "jti",       "scope",    "scopes",        "idp",
                                       "act", "client_id", GATE_CLAIM, ANCESTORS_CLAIM, CALLER_CLAIM };

bool claim_is_written(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(written); i++)
        if (same_string(name, written[i]))
            return true;
    return false;
}

bool claim_is_reserved(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(written); i++)
        if (strcasecmp(name, written[i]) == 0)
            return true;
    return strcasecmp(name, "cnf") == 0;
}

bool is_scope_token(const char *scope)
{
    return is_visible_word(scope) && !strpbrk(scope, "\"\\");
}
