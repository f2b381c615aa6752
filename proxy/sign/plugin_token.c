#include "sign/plugin_token.h"

#include "jose/base64url.h"

void plugin_token_free(struct plugin_token *token)
{
    json_release(&token->payload);
    strings_free(&token->scopes);
}

static bool read_claims(struct plugin_token *out)
{
    json_object *subject = json_member(out->payload, "sub");
    json_object *issued_at = json_member(out->payload, "iat");
    json_object *expires_at = json_member(out->payload, "exp");
    json_object *scopes = json_member(out->payload, "scopes");
    out->claims.subject = json_string(subject);
    out->claims.jti = json_string_member(out->payload, "jti");
    out->claims.scopes = scopes ? &out->scopes : NULL;
    return (!subject || out->claims.subject) &&
           (!issued_at || json_integer(issued_at, &out->claims.issued_at)) &&
           (!expires_at || json_integer(expires_at, &out->claims.expires_at)) &&
           (!scopes || json_strings(scopes, &out->scopes));
}

bool plugin_token_read(const char *token, struct plugin_token *out, struct error *error)
{
    const char *first_dot = strchr(token, '.');
    const char *second_dot = first_dot ? strchr(first_dot + 1, '.') : NULL;
    OWNED_TEXT payload = { 0 };
    if (!second_dot || strchr(second_dot + 1, '.') || !is_visible_word(token) ||
        !base64url_decode(first_dot + 1, (size_t)(second_dot - first_dot - 1), &payload))
        return fail(error, "the token that Vault minted is not a JWT; check SIGN_PATH");
    out->payload = json_parse_object(&payload, NULL, error);
    return (out->payload && read_claims(out)) ||
           fail(error, "the claims of the token that Vault minted do not decode; check the role's claims");
}
