#include "sign/transit_batch.h"

#include "base/json_write.h"
#include "jose/base64url.h"
#include "jose/jws_sign.h"
#include "jose/jws_verify.h"

void transit_batch_begin(struct transit_batch *batch, const struct transit_version *version)
{
    *batch = (struct transit_batch){ .version = version->number, .jwk = jwk_copy(&version->jwk) };
    jws_write_header(&batch->jwk, &batch->header);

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
    char *padded = text_extend(&batch->body, (token->length + 2) / 3 * 4);
    EVP_EncodeBlock((unsigned char *)padded, (unsigned char *)token->data, (int)token->length);
    text_add(&batch->body, "\"}");
}

void transit_batch_add(struct transit_batch *batch, const struct claims *claims)
{
    struct text *token = &batch->tokens[batch->count++];
    OWNED_TEXT payload = { 0 };
    claims_write(claims, &payload);
    text_add(token, batch->header.data);
    base64url_encode(payload.data, payload.length, token);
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
        return fail(error, "Vault did not sign: %.300s", refusal);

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
}
