#include "jose/jwt.h"

#include <stdlib.h>

#include "jose/jwks.h"
#include "jose/jws.h"

enum {
    MAX_HEADER_VALUES = 100,
    MAX_CLAIM_VALUES = 5000,
    MAX_KEYS_TRIED = 16, /* bounds what a token without a kid can cost */
};

void jwt_free(struct jwt *jwt)
{
    jws_free(&jwt->jws);
    json_release(&jwt->header);
    json_release(&jwt->claims);
}

/* Read as U+FFFD, lone surrogates would give different callers one name. */
static json_object *parse_part(const struct text *part, size_t max_values, struct error *error)
{
    struct json_rules rules = { .max_values = max_values, .refuse_lone_surrogates = true };
    return json_parse_object(part, &rules, error);
}

static bool read_header(struct jwt *jwt, struct error *error)
{
    jwt->header = parse_part(&jwt->jws.header, MAX_HEADER_VALUES, error);
    if (!jwt->header)
        return fail(error, "the token's header is not valid JSON (%s)", error->text);
    const char *name = json_string_member(jwt->header, "alg");
    jwt->algorithm = algorithm_named(name);
    if (!jwt->algorithm)
        return fail(error,
                    "the token's algorithm \"%.20s\" is not accepted; use RS, PS or ES 256 to 512, or EdDSA",
                    name ? name : "");
    if (json_has(jwt->header, "crit")) /* RFC 7515 section 4.1.11; we know no extension */
        return fail(error, "the token's header has a \"crit\" extension that we do not know");
    const char *kid = json_string_member(jwt->header, "kid");
    jwt->kid = kid && *kid ? kid : NULL; /* some libraries write an empty one for none */
    return kid || !json_member(jwt->header, "kid") || fail(error, "the token's \"kid\" is not a string");
}

bool jwt_parse(const char *token, struct jwt *out, struct error *error)
{
    if (!jws_parse(token, &out->jws, error) || !read_header(out, error))
        return false;
    out->claims = parse_part(&out->jws.payload, MAX_CLAIM_VALUES, error);
    if (!out->claims)
        return fail(error, "the token's claims are not valid JSON (%s)", error->text);
    out->issuer = json_string_member(out->claims, "iss");
    return out->issuer || fail(error, "the token names no issuer in \"iss\"");
}

enum signature_check jwt_check_signature(const struct jwt *jwt, const struct jwks *keys, struct error *error)
{
    /* A kid that names a key rules out the others. Otherwise those are tried that it does not contradict. */
    bool named = jwt->kid && jwks_find(keys, jwt->kid);
    unsigned tried = 0;
    for (struct jwk *key = keys->keys; key < keys->keys + keys->count && tried < MAX_KEYS_TRIED; key++) {
        bool candidate = named ? same_string(key->kid, jwt->kid) : !jwt->kid || !key->kid;
        if (!candidate || !jwk_fits(key, jwt->algorithm))
            continue;
        tried++;
        if (jws_verify(key, jwt->algorithm, &jwt->jws.signed_part, &jwt->jws.signature))
            return SIGNATURE_GOOD;
    }
    if (tried > 0)
        error_set(error, "the token's signature is wrong");
    else if (named)
        error_set(error, "the token's algorithm %s does not fit the key that it names", jwt->algorithm->name);
    else
        error_set(error, "the issuer publishes no %s key with the token's kid \"%.64s\"",
                  jwt->algorithm->name, jwt->kid ? jwt->kid : "");
    return named ? SIGNATURE_BAD : SIGNATURE_KEY_UNKNOWN;
}

/* RFC 7519 section 4.1.3: one string, or a list of them. */
static bool is_meant_for(json_object *audience, const struct strings *accepted)
{
    if (json_string(audience))
        return strings_contain(accepted, json_string(audience));
    bool found = false;
    for (size_t i = 0; i < json_array_length(audience); i++) {
        const char *named = json_string(json_object_array_get_idx(audience, i));
        if (!named)
            return false;
        found = found || strings_contain(accepted, named);
    }
    return found;
}

bool claim_find(json_object *claims, const char *name, json_object **value)
{
    *value = NULL;
    return name[0] == '/' ? json_pointer_get(claims, name, value) == 0
                          : json_object_object_get_ex(claims, name, value);
}

json_object *claim_named(json_object *claims, const char *name)
{
    json_object *value;
    return claim_find(claims, name, &value) ? value : NULL;
}

/* The pointer's next reference token (RFC 6901 section 4), as a new string. It moves `*at` past it. */
static char *next_step(const char **at)
{
    char *step = memory_new(strcspn(*at + 1, "/") + 1, 1);
    char *end = step;
    for (++*at; **at && **at != '/'; ++*at) {
        if (**at == '~' && (*at)[1])
            *end++ = *++*at == '1' ? '/' : '~';
        else
            *end++ = **at;
    }
    return step;
}

char *claim_top_name(const char *name)
{
    return *name == '/' ? next_step(&name) : string_copy(name);
}

bool same_claim(const char *a, const char *b)
{
    if ((*a == '/') == (*b == '/'))
        return same_string(a, b);
    const char *pointer = *a == '/' ? a : b;
    const char *plain = *a == '/' ? b : a;
    OWNED_STRING step = next_step(&pointer);
    return !*pointer && same_string(step, plain);
}

static bool is_held_elsewhere(json_object *claims, const char *name)
{
    json_object *names = json_member(claims, "_claim_names"); /* OIDC Core 5.6.2 */
    if (json_object_is_type(names, json_type_object) ? json_has(names, name)
                                                     : names && !json_has(claims, name))
        return true;
    /* How Microsoft Entra ID says that there are too many for a token. */
    json_object *more = json_member(claims, "hasgroups");
    bool has_more = more && (json_is_true(more) || !json_object_is_type(more, json_type_boolean));
    return same_string(name, "groups") && (has_more || json_has(claims, "groups:src1"));
}

static bool is_index(const char *step)
{
    return *step && !step[strspn(step, "0123456789")] && (*step != '0' || !step[1]);
}

bool claim_is_hidden(json_object *claims, const char *name)
{
    if (*name != '/')
        return is_held_elsewhere(claims, name);
    for (json_object *value = claims; *name;) {
        OWNED_STRING step = next_step(&name);
        if (json_object_is_type(value, json_type_array)) {
            if (!is_index(step)) /* an empty one has nothing to hide */
                return json_array_length(value) > 0;
            size_t index = strtoul(step, NULL, 10);
            if (index >= json_array_length(value))
                return false;
            value = json_object_array_get_idx(value, index);
        } else if (!json_object_is_type(value, json_type_object) || is_held_elsewhere(value, step)) {
            return true;
        } else if (!json_has(value, step)) { /* a lone object may stand for a list of one */
            return same_string(step, "0") && value != claims && json_object_object_length(value) > 0;
        } else {
            value = json_member(value, step);
        }
    }
    return false;
}

const char *claim_name_error(const char *name)
{
    if (!*name || name[0] == ' ' || name[strlen(name) - 1] == ' ')
        return "a claim's name may not be empty, or start or end with a space";
    for (const char *tilde = strchr(name, '~'); tilde && name[0] == '/'; tilde = strchr(tilde + 1, '~'))
        if (tilde[1] != '0' && tilde[1] != '1') /* RFC 6901 section 3 */
            return "in a JSON pointer, write ~ as ~0 and / as ~1";
    return NULL;
}

bool jwt_check_validity(struct jwt *jwt, const struct jwt_profile *profile, int64_t now, struct error *error)
{
    const char *sub = profile->subject_claim ? profile->subject_claim : "sub";
    if (!json_seconds(json_member(jwt->claims, "exp"), &jwt->expires_at))
        return fail(error, "the token needs an expiry, as a number in \"exp\"");
    /* Section 4.1.4: the second that it names is too late. */
    if (now - JWT_LEEWAY_S >= jwt->expires_at)
        return fail(error, "the token has expired; get a new one");
    int64_t not_before = 0;
    if (json_has(jwt->claims, "nbf") && !json_seconds(json_member(jwt->claims, "nbf"), &not_before))
        return fail(error, "the token's \"nbf\" is not a number");
    if (now + JWT_LEEWAY_S < not_before)
        return fail(error, "the token is not valid yet (\"nbf\"); check the clocks");
    if (json_has(jwt->claims, "cnf")) /* RFC 7800: it is worth nothing without a proof, and we check none */
        return fail(error,
                    "the token is bound to a key (\"cnf\"), which we cannot check; show a bearer token");
    jwt->subject = json_string(claim_named(jwt->claims, sub));
    return (jwt->subject && *jwt->subject) ||
           fail(error, "the token needs a subject, as a string in \"%.80s\"", sub);
}

bool jwt_check_claims(struct jwt *jwt, const struct jwt_profile *profile, int64_t now, struct error *error)
{
    const char *aud = profile->audience_claim ? profile->audience_claim : "aud";
    if (!is_meant_for(claim_named(jwt->claims, aud), &profile->audiences))
        return fail(error, "the token's audience (\"%.80s\") is not one that this service accepts", aud);
    return jwt_check_validity(jwt, profile, now, error);
}
