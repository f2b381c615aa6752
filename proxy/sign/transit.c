#include "sign/transit.h"

#include <openssl/decoder.h>
#include <openssl/err.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/json_write.h"
#include "jose/base64url.h"
#include "jose/jws.h"

enum { IMPORTS_PER_STEP = 500, MAX_STEPS = 16 };

static void free_versions(struct transit_key *key)
{
    for (size_t i = 0; i < key->count; i++) {
        memory_free(key->versions[i].public_key);
        jwk_free(&key->versions[i].jwk);
    }
    memory_free(key->versions);
}

void transit_key_free(struct transit_key *key)
{
    if (key->partial)
        free_versions(key->partial);
    memory_free(key->partial);
    free_versions(key);
    *key = (struct transit_key){ 0 };
}

/* Setting a decoder up is nearly all that reading a key costs in OpenSSL 3.0, so all versions share one. */
struct key_decoder {
    OSSL_DECODER_CTX *context; /* made when first needed */
    EVP_PKEY *key;             /* where it puts each key */
    size_t imports;            /* that were called for */
};

static void key_decoder_free(struct key_decoder *decoder)
{
    OSSL_DECODER_CTX_free(decoder->context);
}

static EVP_PKEY *decode_pem(struct key_decoder *decoder, const char *pem)
{
    if (!decoder->context)
        decoder->context = must_have(OSSL_DECODER_CTX_new_for_pkey(
            &decoder->key, "PEM", "SubjectPublicKeyInfo", NULL, EVP_PKEY_PUBLIC_KEY, NULL, NULL));
    const unsigned char *bytes = (const unsigned char *)pem;
    size_t length = strlen(pem);
    decoder->key = NULL;
    OSSL_DECODER_from_data(decoder->context, &bytes, &length);
    return decoder->key;
}

/* PEM, but for Ed25519, which is the raw key in base64. */
static bool import_public_key(struct key_decoder *decoder, const char *written, struct jwk *out,
                              struct error *error)
{
    OWNED_TEXT raw = { 0 };
    EVP_PKEY *key =
        base64_decode_any(written, &raw)
            ? EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, (unsigned char *)raw.data, raw.length)
            : decode_pem(decoder, written);
    bool ok = key ? jwk_from_key(key, out, error) : fail(error, "not a public key");
    EVP_PKEY_free(key);
    ERR_clear_error();
    return ok;
}

static int by_number(const void *a, const void *b)
{
    int64_t first = ((const struct transit_version *)a)->number;
    int64_t second = ((const struct transit_version *)b)->number;
    return (first > second) - (first < second);
}

static const struct transit_version *find_version(const struct transit_key *known,
                                                  const struct transit_version *version)
{
    return known && known->count ? bsearch(version, known->versions, known->count, sizeof *version, by_number)
                                 : NULL;
}

static const struct jwk *find_imported(const struct transit_key *known, const struct transit_version *version,
                                       const char *written)
{
    const struct transit_version *same = find_version(known, version);
    return same && same_string(same->public_key, written) ? &same->jwk : NULL;
}

static void note_sighting(struct transit_version *version, const struct transit_key *known, int64_t monotonic)
{
    const struct transit_version *before = find_version(known, version);
    bool same = before && before->created_at == version->created_at;
    version->seen_at = same ? before->seen_at : monotonic;
    version->missed_at = same ? before->missed_at : known->count > 0 && !before ? known->read_at : -1;
}

static bool add_version(struct transit_key *fresh, const struct transit_key *known,
                        struct key_decoder *decoder, const char *name, json_object *entry,
                        struct error *error)
{
    char *end = NULL;
    struct transit_version version = { .number = strtoll(name, &end, 10) };
    const char *written = json_string_member(entry, "public_key");
    const char *created = json_string_member(entry, "creation_time");
    if (!written || !*written)
        return fail(error,
                    "it has no public key; create it with type ecdsa-p256, ed25519 or rsa-2048, not derived");
    if (*end || version.number < 1 || !created || !timestamp_parse(created, &version.created_at))
        return fail(error, "a version has no valid number or creation time");
    const struct jwk *same = find_imported(known, &version, written); /* importing is slow */
    if (same || (same = find_imported(known->partial, &version, written)))
        version.jwk = jwk_copy(same);
    else if (++decoder->imports > IMPORTS_PER_STEP && known->steps < MAX_STEPS)
        return true;
    else if (!import_public_key(decoder, written, &version.jwk, error))
        return fail(error, "version %lld is unusable: %s", (long long)version.number, error->text);
    version.public_key = string_copy(written);
    note_sighting(&version, known, fresh->read_at);
    fresh->versions = memory_grow(fresh->versions, fresh->count, sizeof version);
    fresh->versions[fresh->count++] = version;
    return true;
}

static bool same_public_keys(const struct transit_key *a, const struct transit_key *b)
{
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = same_string(a->versions[i].jwk.kid, b->versions[i].jwk.kid);
    return same;
}

static void swap(struct transit_key *a, struct transit_key *b)
{
    struct transit_key kept = *a;
    *a = *b;
    *b = kept;
}

bool transit_key_update(struct transit_key *key, json_object *data, int64_t monotonic, struct error *error)
{
    json_object *versions = json_member(data, "keys");
    if (!json_object_is_type(versions, json_type_object))
        return fail(error, "Vault's reply lists no versions; check TRANSIT_MOUNT");
    CLEANUP(transit_key_free) struct transit_key fresh = { .read_at = monotonic };
    CLEANUP(key_decoder_free) struct key_decoder decoder = { 0 };
    JSON_FOREACH(member, versions) {
        const char *name = json_object_iter_peek_name(&member);
        if (!add_version(&fresh, key, &decoder, name, json_object_iter_peek_value(&member), error))
            return false;
    }
    if (fresh.count > 0)
        qsort(fresh.versions, fresh.count, sizeof *fresh.versions, by_number);
    if (decoder.imports > IMPORTS_PER_STEP && key->steps++ < MAX_STEPS) {
        if (!key->partial)
            key->partial = memory_new(1, sizeof *key->partial);
        swap(key->partial, &fresh);
        return true;
    }
    if (!json_integer(json_member(data, "min_encryption_version"), &fresh.oldest_allowed))
        fresh.oldest_allowed = 0;
    if (!transit_key_signing_version(&fresh, 0, 0, 0))
        return fail(error, "no version may sign; rotate the key");
    fresh.changed = !same_public_keys(&fresh, key);
    swap(key, &fresh);
    return true;
}

bool transit_lists_no_public_key(json_object *data)
{
    json_object *versions = json_member(data, "keys");
    if (!json_object_is_type(versions, json_type_object))
        return false;
    JSON_FOREACH(member, versions) {
        json_object *entry = json_object_iter_peek_value(&member);
        bool symmetric = json_object_is_type(entry, json_type_int);
        bool derived = same_string(json_string_member(entry, "public_key"), "");
        if (!symmetric && !derived)
            return false;
    }
    return true;
}

void transit_key_public_set(const struct transit_key *key, struct jwks *out)
{
    for (size_t i = key->count; i > 0; i--)
        jwks_add(out, jwk_copy(&key->versions[i - 1].jwk));
}

/* Either wall clock may be wrong, or may have been, so our own reads bound the version's age. */
static bool has_settled(const struct transit_version *version, int64_t now, int64_t monotonic,
                        int64_t settle_s)
{
    if (version->missed_at >= 0 && monotonic - version->missed_at < settle_s)
        return false;
    return now - version->created_at > settle_s || monotonic - version->seen_at > settle_s;
}

const struct transit_version *transit_key_signing_version(const struct transit_key *key, int64_t now,
                                                          int64_t monotonic, int64_t settle_s)
{
    const struct transit_version *chosen = NULL;
    for (size_t i = 0; i < key->count; i++) {
        const struct transit_version *version = &key->versions[i];
        if (version->number >= key->oldest_allowed &&
            (!chosen || has_settled(version, now, monotonic, settle_s)))
            chosen = version;
    }
    return chosen;
}

void transit_batch_begin(struct transit_batch *batch, const struct transit_version *version, const char *typ)
{
    *batch = (struct transit_batch){ .version = version->number, .jwk = jwk_copy(&version->jwk) };
    jws_write_header(&batch->jwk, typ, &batch->header);

    /* Vault's defaults give signatures that no JWT library accepts, with status 200. */
    struct text *body = &batch->body;
    text_add(body, "{");
    json_write_integer_member(body, "key_version", version->number); /* the one that `kid` names */
    json_write_member(body, "marshaling_algorithm", "jws");
    const char *digest = batch->jwk.algorithm->digest;
    if (digest)
        text_add_format(body, ",\"hash_algorithm\":\"sha2-%s\"", digest + strlen("SHA"));
    if (batch->jwk.kind == KEY_RSA)
        json_write_member(body, "signature_algorithm", "pkcs1v15");
    text_add(body, ",\"batch_input\":[");
}

static void add_input(struct transit_batch *batch, const struct text *token)
{
    json_write_element(&batch->body);
    text_add(&batch->body, "{\"input\":\"");
    base64_encode(token->data, token->length, &batch->body);
    text_add(&batch->body, "\"}");
}

void transit_batch_add(struct transit_batch *batch, const struct text *payload)
{
    struct text *token = &batch->tokens[batch->count++];
    text_add(token, batch->header.data);
    base64url_encode(payload->data, payload->length, token);
    add_input(batch, token);
}

void transit_batch_add_trial(struct transit_batch *batch)
{
    struct text *input = &batch->tokens[batch->count++];
    text_add(input, "a trial by token-issuer-proxy"); /* what a JWS signs has a dot (RFC 7515 section 5.1) */
    add_input(batch, input);
}

const char *transit_batch_body(struct transit_batch *batch)
{
    text_add(&batch->body, "]}");
    return batch->body.data;
}

static size_t signature_size(const struct jwk *jwk)
{
    return jwk->kind == KEY_RSA ? (size_t)EVP_PKEY_get_size(jwk->key)
                                : 2 * key_traits[jwk->kind].coordinate_size;
}

bool transit_batch_complete(struct transit_batch *batch, size_t index, json_object *reply,
                            struct error *error)
{
    json_object *results = json_member(json_member(reply, "data"), "batch_results");
    if (json_array_length(results) != batch->count)
        return fail(error, "Vault's reply does not have a result for each input; check TRANSIT_MOUNT");
    json_object *result = json_object_array_get_idx(results, index);
    const char *refusal = json_string_member(result, "error");
    if (refusal && *refusal)
        return fail(error, "Vault did not sign: %s", refusal);

    OWNED_STRING prefix = string_format("vault:v%lld:", (long long)batch->version);
    const char *written = json_string_member(result, "signature");
    const char *encoded = written && starts_with(written, prefix) ? written + strlen(prefix) : "";
    OWNED_TEXT signature = { 0 };
    if (!base64url_decode(encoded, strlen(encoded), &signature) ||
        signature.length != signature_size(&batch->jwk))
        return fail(error, "Vault's signature is malformed, or not of the key version that we asked for");

    /* A key deleted and made again has the same version numbers. One signature tells for the whole batch. */
    struct text *token = &batch->tokens[index];
    batch->verified = batch->verified || jws_verify(&batch->jwk, batch->jwk.algorithm, token, &signature);
    if (!batch->verified)
        return fail(error, "Vault's signature does not fit the public key that it gave us");
    text_add(token, ".");
    text_add(token, encoded);
    return true;
}

void transit_batch_free(struct transit_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        text_free(&batch->tokens[i]);
    text_free(&batch->header);
    text_free(&batch->body);
    jwk_free(&batch->jwk);
    batch->count = 0;
}
