#include "issuance/own_token.h"

/* Each is about to stand in a header. */
static bool read_scopes(json_object *claims, struct strings *out)
{
    const char *words = json_string_member(claims, "scope");
    if (words)
        strings_add_split(out, words, " ");
    else if (json_has(claims, "scopes") && !json_strings(json_member(claims, "scopes"), out))
        return false;
    for (size_t i = 0; i < out->count; i++)
        if (!is_scope_token(out->items[i]))
            return false;
    return true;
}

static const char *first_missing(const struct strings *needed, const struct strings *held)
{
    OWNED_STRING_INDEX index = { 0 };
    for (size_t i = 0; i < held->count; i++)
        string_index_add(&index, held->items, i);
    for (size_t i = 0; i < needed->count; i++)
        if (string_index_find(&index, held->items, needed->items[i]) == SIZE_MAX)
            return needed->items[i];
    return NULL;
}

bool own_token_admit(const struct decision_input *input, const struct jwks *keys, struct jwt *jwt,
                     struct decision *out, bool *key_unknown, struct refusal *refusal)
{
    const struct gate *gate = input->gate;
    struct jwt_profile profile = { .audiences =
                                       gate->audiences.count ? gate->audiences : *input->usual_audiences,
                                   .expires_sharply = true };
    refusal->reason = REFUSAL_INVALID_TOKEN;
    enum signature_check signature = jwt_check_signature(jwt, keys, &refusal->error);
    *key_unknown = signature == SIGNATURE_KEY_UNKNOWN;
    if (signature != SIGNATURE_GOOD || !jwt_check_validity(jwt, &profile, input->now, &refusal->error))
        return false;
    out->caller = string_copy(jwt->subject);
    out->idp = string_copy(jwt->issuer);
    out->shown_jti = string_copy(json_string_member(jwt->claims, "jti"));
    if (!check_not_revoked(input->policy, jwt->claims, out, refusal))
        return false;
    if (!read_scopes(jwt->claims, &out->scopes))
        return refuse(refusal, REFUSAL_INVALID_TOKEN, "the token's scopes are malformed");
    const char *missing = first_missing(&gate->scopes, &out->scopes);
    if (missing)
        return refuse(refusal, REFUSAL_SCOPE, "the token lacks the scope \"%.80s\"", missing);
    if (!jwt_check_audience(jwt, &profile, &refusal->error))
        return refuse(refusal, REFUSAL_AUDIENCE, "the token has none of the gate's audiences");
    out->claims =
        (struct claims){ .subject = out->caller, .scopes = &out->scopes, .expires_at = jwt->expires_at };
    return true;
}
