#include "jose/jwks.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/param_build.h>
#include <openssl/sha.h>

#include "base/json_write.h"
#include "jose/base64url.h"

/* A public key's numbers, big-endian: n and e, or x and y, or Ed25519's x and nothing. */
struct key_numbers {
    const unsigned char *bytes[2];
    uint16_t length[2];
};

void jwks_free(struct jwks *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->packed)
            set->keys[i].kid = NULL; /* it lies in there */
        jwk_free(&set->keys[i]);
    }
    memory_free(set->packed);
    memory_free(set->keys);
    *set = (struct jwks){ 0 };
}

void jwks_add(struct jwks *set, struct jwk jwk)
{
    set->keys = memory_grow(set->keys, set->count, sizeof jwk);
    set->keys[set->count++] = jwk;
}

void jwks_replace(struct jwks *set, struct jwks *replacement)
{
    jwks_free(set);
    *set = *replacement;
    *replacement = (struct jwks){ 0 };
}

const struct jwk *jwks_find(const struct jwks *set, const char *kid)
{
    for (size_t i = 0; i < set->count; i++)
        if (same_string(set->keys[i].kid, kid))
            return &set->keys[i];
    return NULL;
}

void jwks_write(const struct jwks *set, struct text *out)
{
    text_add(out, "{\"keys\":[");
    for (size_t i = 0; i < set->count; i++) {
        json_write_element(out);
        jwk_write(&set->keys[i], out);
    }
    text_add(out, "]}");
}

enum { MAX_COORDINATE_SIZE = 66 };

struct packed_keys {
    size_t unpacked;
    size_t size;
    unsigned char
        bytes[]; /* for each key: the lengths of its numbers, the numbers, and its kid if it has one */
};

static EVP_PKEY *key_from_parameters(const char *type, OSSL_PARAM_BLD *builder)
{
    OSSL_PARAM *parameters = must_have(OSSL_PARAM_BLD_to_param(builder));
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    EVP_PKEY *key = NULL;
    if (context && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    return key;
}

static EVP_PKEY *import_rsa(const BIGNUM *n, const BIGNUM *e, OSSL_PARAM_BLD *builder)
{
    bool ok = BN_is_odd(n) && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) &&
              OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e);
    return ok ? key_from_parameters("RSA", builder) : NULL;
}

/* OpenSSL refuses a point that is not on the curve. */
static EVP_PKEY *import_ec(const BIGNUM *x, const BIGNUM *y, const struct key_traits *traits,
                           OSSL_PARAM_BLD *builder)
{
    size_t size = traits->coordinate_size;
    unsigned char point[1 + 2 * MAX_COORDINATE_SIZE] = { 0x04 }; /* uncompressed */
    bool ok = BN_bn2binpad(x, point + 1, (int)size) > 0 && BN_bn2binpad(y, point + 1 + size, (int)size) > 0 &&
              OSSL_PARAM_BLD_push_utf8_string(builder, OSSL_PKEY_PARAM_GROUP_NAME, traits->group, 0) &&
              OSSL_PARAM_BLD_push_octet_string(builder, OSSL_PKEY_PARAM_PUB_KEY, point, 1 + 2 * size);
    return ok ? key_from_parameters("EC", builder) : NULL;
}

/* NULL if they are no key of that kind. */
static EVP_PKEY *key_import(enum key_kind kind, const struct key_numbers *numbers)
{
    OSSL_PARAM_BLD *builder = must_have(OSSL_PARAM_BLD_new());
    BIGNUM *first = must_have(BN_bin2bn(numbers->bytes[0], numbers->length[0], NULL));
    BIGNUM *second = must_have(BN_bin2bn(numbers->bytes[1], numbers->length[1], NULL));
    EVP_PKEY *key = NULL;
    if (kind == KEY_RSA)
        key = import_rsa(first, second, builder);
    else if (kind == KEY_ED25519)
        key = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, numbers->bytes[0], numbers->length[0]);
    else
        key = import_ec(first, second, &key_traits[kind], builder);
    BN_free(first);
    BN_free(second);
    OSSL_PARAM_BLD_free(builder);
    ERR_clear_error();
    return key;
}

const char *kid_shorten(const char *kid, struct short_kid *room)
{
    enum { LENGTH = sizeof room->text - 1, KEPT = LENGTH - 2 * SHA256_DIGEST_LENGTH };
    if (!kid || strnlen(kid, LENGTH) < LENGTH)
        return kid;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    must_have(SHA256((const unsigned char *)kid, strlen(kid), digest));
    memcpy(room->text, kid, KEPT);
    OPENSSL_buf2hexstr_ex(room->text + KEPT, sizeof room->text - KEPT, NULL, digest, sizeof digest, '\0');
    return room->text;
}

/* Adds a key, without its EVP_PKEY, to a set that is being packed. `pending` starts empty. */
static void jwks_pack_key(struct jwks *set, struct text *pending, const struct jwk *jwk,
                          const struct key_numbers *numbers)
{
    jwks_add(set, (struct jwk){ .kind = jwk->kind,
                                .algorithm = jwk->algorithm,
                                .packed_at = (uint32_t)pending->length });
    text_add_bytes(pending, numbers->length, sizeof numbers->length);
    for (size_t i = 0; i < COUNT_OF(numbers->bytes); i++)
        text_add_bytes(pending, numbers->bytes[i], numbers->length[i]);
    struct short_kid room;
    const char *kid = kid_shorten(jwk->kid, &room);
    if (kid)
        text_add_bytes(pending, kid, strlen(kid) + 1);
}

/* Returns where they end. */
static size_t find_numbers(const struct packed_keys *packed, size_t at, struct key_numbers *out)
{
    memcpy(out->length, packed->bytes + at, sizeof out->length);
    at += sizeof out->length;
    for (size_t i = 0; i < COUNT_OF(out->bytes); i++) {
        out->bytes[i] = packed->bytes + at;
        at += out->length[i];
    }
    return at;
}

static void jwks_pack_end(struct jwks *set, const struct text *pending)
{
    set->keys = memory_resize(set->keys, set->count * sizeof *set->keys);
    set->packed = memory_new(1, sizeof *set->packed + pending->length);
    set->packed->size = pending->length;
    memcpy(set->packed->bytes, text_string(pending), pending->length);
    for (size_t i = 0; i < set->count; i++) {
        struct key_numbers numbers;
        size_t kid_at = find_numbers(set->packed, set->keys[i].packed_at, &numbers);
        size_t end = i + 1 < set->count ? set->keys[i + 1].packed_at : pending->length;
        set->keys[i].kid = kid_at < end ? (char *)set->packed->bytes + kid_at : NULL;
    }
}

bool jwks_unpack(const struct jwks *set, struct jwk *jwk)
{
    if (jwk->key)
        return true;
    struct key_numbers numbers;
    find_numbers(set->packed, jwk->packed_at, &numbers);
    jwk->key = key_import(jwk->kind, &numbers);
    set->packed->unpacked += jwk->key != NULL;
    return jwk->key != NULL;
}

size_t jwks_unpacked_count(const struct jwks *set)
{
    return set->packed ? set->packed->unpacked : 0;
}

void jwks_repack(struct jwks *set)
{
    for (struct jwk *jwk = set->keys; jwks_unpacked_count(set) > 0; jwk++) {
        set->packed->unpacked -= jwk->key != NULL;
        verifier_release(&jwk->verifier);
        EVP_PKEY_free(jwk->key);
        jwk->key = NULL;
    }
}

size_t jwks_size(const struct jwks *set)
{
    return set->packed ? set->count * sizeof *set->keys + set->packed->size : 0;
}

bool jwks_equal(const struct jwks *a, const struct jwks *b)
{
    if (a->count != b->count || jwks_size(a) != jwks_size(b))
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (a->keys[i].kind != b->keys[i].kind || a->keys[i].algorithm != b->keys[i].algorithm)
            return false;
    return !a->packed || !b->packed || memcmp(a->packed->bytes, b->packed->bytes, a->packed->size) == 0;
}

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

bool jwks_is_well_formed(json_object *document)
{
    json_object *keys = json_member(document, "keys");
    bool whole = json_object_is_type(keys, json_type_array) && json_array_length(keys) <= JWKS_MAX_KEYS;
    for (size_t i = 0; whole && i < json_array_length(keys); i++) /* RFC 7517 section 4.1 */
        whole = json_string_member(json_object_array_get_idx(keys, i), "kty") != NULL;
    return whole;
}
