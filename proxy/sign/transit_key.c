#include "sign/transit_key.h"

#include <stdlib.h>

#include "base/pem.h"
#include "base/time_text.h"
#include "jose/base64url.h"

void transit_key_free(struct transit_key *key)
{
    for (size_t i = 0; i < key->count; i++) {
        memory_free(key->versions[i].public_key);
        jwk_free(&key->versions[i].jwk);
    }
    memory_free(key->versions);
    *key = (struct transit_key){ 0 };
}

/* PEM, but for Ed25519, which is the raw key in base64. */
static bool import_public_key(const char *written, struct jwk *out, struct error *error)
{
    OWNED_PEM pem = { 0 };
    OWNED_TEXT raw = { 0 };
    if (base64_decode_any(written, &raw)) {
        pem.keys[0] =
            EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, (unsigned char *)raw.data, raw.length);
        pem.key_count = pem.keys[0] != NULL;
    } else if (!pem_parse(written, &pem, error)) {
        return false;
    }
    return pem.key_count == 1 ? jwk_from_key(pem.keys[0], out, error) : fail(error, "not one public key");
}

static bool add_version(struct transit_key *fresh, const struct transit_key *known, const char *name,
                        json_object *entry, struct error *error)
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
    for (size_t i = 0; i < known->count && !version.jwk.key;
         i++) /* importing is slow, and we re-read often */
        if (same_string(known->versions[i].public_key, written))
            version.jwk = jwk_copy(&known->versions[i].jwk);
    if (!version.jwk.key && !import_public_key(written, &version.jwk, error))
        return fail(error, "version %s is unusable: %s", name, error->text);
    version.public_key = string_copy(written);
    fresh->versions = memory_grow(fresh->versions, fresh->count, sizeof version);
    fresh->versions[fresh->count++] = version;
    return true;
}

static int by_number(const void *a, const void *b)
{
    int64_t first = ((const struct transit_version *)a)->number;
    int64_t second = ((const struct transit_version *)b)->number;
    return (first > second) - (first < second);
}

bool transit_key_update(struct transit_key *key, json_object *data, struct error *error)
{
    json_object *versions = json_member(data, "keys");
    if (!json_object_is_type(versions, json_type_object))
        return fail(error, "Vault's reply lists no versions; check TRANSIT_MOUNT");
    CLEANUP(transit_key_free) struct transit_key fresh = { 0 };
    json_object_object_foreach(versions, name, entry) {
        if (!add_version(&fresh, key, name, entry, error))
            return false;
    }
    if (!json_integer(json_member(data, "min_encryption_version"), &fresh.oldest_allowed))
        fresh.oldest_allowed = 0;
    if (!transit_key_signing_version(&fresh, 0, 0))
        return fail(error, "no version may sign; rotate the key");
    qsort(fresh.versions, fresh.count, sizeof *fresh.versions, by_number);
    struct transit_key old = *key;
    *key = fresh;
    fresh = old;
    return true;
}

void transit_key_public_set(const struct transit_key *key, struct jwks *out)
{
    for (size_t i = key->count; i > 0; i--)
        jwks_add(out, jwk_copy(&key->versions[i - 1].jwk));
}

const struct transit_version *transit_key_signing_version(const struct transit_key *key, int64_t now,
                                                          int64_t settle_s)
{
    const struct transit_version *chosen = NULL;
    for (size_t i = 0; i < key->count; i++) {
        const struct transit_version *version = &key->versions[i];
        if (version->number >= key->oldest_allowed && (!chosen || now - version->created_at > settle_s))
            chosen = version;
    }
    return chosen;
}
