#include "jose/jwks_parse.h"

#include "jose/base64url.h"

enum { MAX_NUMBER_SIZE = 1025 };

static bool read_kind(json_object *entry, enum key_kind *kind)
{
    for (*kind = 0; *kind < KEY_KIND_COUNT; ++*kind) {
        const struct key_traits *traits = &key_traits[*kind];
        if (same_string(traits->kty, json_string_member(entry, "kty")) &&
            (!traits->crv || same_string(traits->crv, json_string_member(entry, "crv"))))
            return true;
    }
    return false;
}

/* `out` points into the two `decoded`. */
static bool read_numbers(json_object *entry, enum key_kind kind, struct text *decoded,
                         struct key_numbers *out)
{
    const char *const names[] = { kind == KEY_RSA ? "n" : "x", kind == KEY_RSA ? "e" : "y" };
    *out = (struct key_numbers){ 0 };
    for (size_t i = 0; i < (kind == KEY_ED25519 ? 1 : 2); i++) {
        const char *encoded = json_string_member(entry, names[i]);
        struct text *bytes = &decoded[i];
        if (!encoded || !base64_decode_any(encoded, bytes) || bytes->length == 0 ||
            bytes->length > MAX_NUMBER_SIZE)
            return false;
        size_t zeros = 0; /* providers add a leading one, or leave one out; Ed25519's x is no number */
        while (kind != KEY_ED25519 && zeros < bytes->length && !bytes->data[zeros])
            zeros++;
        out->bytes[i] = (const unsigned char *)bytes->data + zeros;
        out->length[i] = (uint16_t)(bytes->length - zeros);
    }
    return true;
}

/* RFC 7517 sections 4.2 and 4.3; "jwt-svid" is SPIFFE's word for "sig". */
static bool is_for_signatures(json_object *entry)
{
    const char *use = json_string_member(entry, "use");
    if (json_member(entry, "use") && !same_string(use, "sig") && !same_string(use, "jwt-svid"))
        return false;
    json_object *listed = json_member(entry, "key_ops");
    OWNED_STRINGS operations = { 0 };
    return !listed || (json_strings(listed, &operations) && strings_contain(&operations, "verify"));
}

struct parsed_key {
    struct jwk jwk;
    struct text decoded[2];
    struct key_numbers numbers;
};

static void parsed_key_free(struct parsed_key *parsed)
{
    jwk_free(&parsed->jwk);
    text_free(&parsed->decoded[0]);
    text_free(&parsed->decoded[1]);
}

static bool parse_key(json_object *entry, struct parsed_key *out, struct error *error)
{
    if (!is_for_signatures(entry))
        return fail(error, "a key that is not for signatures");
    struct jwk *jwk = &out->jwk;
    if (read_kind(entry, &jwk->kind) && read_numbers(entry, jwk->kind, out->decoded, &out->numbers))
        jwk->key = key_import(jwk->kind, &out->numbers);
    if (!jwk->key && json_has(entry, "x5c") && !json_has(entry, "n") && !json_has(entry, "x"))
        return fail(error,
                    "a key that is given only as a certificate in x5c, without its n and e, or x and y");
    if (!jwk->key)
        return fail(error, "a key that is malformed, or of a type or curve that we do not accept");
    if (!key_classify(jwk->key, &jwk->kind, error))
        return false;
    jwk->algorithm = algorithm_named(json_string_member(entry, "alg"));
    if (json_member(entry, "alg") && (!jwk->algorithm || jwk->algorithm->key != jwk->kind))
        return fail(error, "a key whose alg is not a signature algorithm for its type");
    jwk->kid = string_copy(json_string_member(entry, "kid"));
    return true;
}

bool jwk_parse(json_object *entry, struct jwk *out, struct error *error)
{
    CLEANUP(parsed_key_free) struct parsed_key parsed = { 0 };
    if (!parse_key(entry, &parsed, error))
        return false;
    *out = jwk_copy(&parsed.jwk);
    return true;
}

bool jwks_parse(json_object *document, struct jwks *out, struct strings *skipped, struct error *error)
{
    json_object *keys = json_member(document, "keys");
    size_t count = json_array_length(keys);
    if (count == 0)
        return fail(error, "it lists no \"keys\"");
    if (count > JWKS_MAX_KEYS)
        return fail(error, "it lists more than %d keys", JWKS_MAX_KEYS);
    OWNED_TEXT pending = { 0 };
    for (size_t i = 0; i < count; i++) {
        CLEANUP(parsed_key_free) struct parsed_key parsed = { 0 };
        json_object *entry = json_object_array_get_idx(keys, i);
        const char *kid = json_string_member(entry, "kid");
        if (parse_key(entry, &parsed, error)) {
            jwks_pack_key(out, &pending, &parsed.jwk, &parsed.numbers);
            continue;
        }
        if (kid)
            error_set(error, "%s (kid \"%.128s\")", error->text, kid);
        else
            error_set(error, "%s (keys[%zu], with no kid)", error->text, i);
        if (skipped)
            strings_add(skipped, error->text);
    }
    if (out->count == 0)
        return fail(error, "it has no usable key; the last is %s", error->text);
    jwks_pack_end(out, &pending);
    return true;
}
