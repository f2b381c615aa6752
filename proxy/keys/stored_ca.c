#include "keys/stored_ca.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/clock.h"
#include "base/pem.h"
#include "keys/certificates.h"
#include "keys/store_json.h"

void stored_ca_free(struct stored_ca *ca)
{
    X509_free(ca->keys.certificate);
    EVP_PKEY_free(ca->keys.key);
    sk_X509_pop_free(ca->keys.links, X509_free);
    *ca = (struct stored_ca){ 0 };
}

void stored_ca_copy(const struct stored_ca *ca, struct stored_ca *out)
{
    stored_ca_free(out);
    if (!ca->keys.certificate)
        return;
    *out = *ca;
    X509_up_ref(ca->keys.certificate);
    EVP_PKEY_up_ref(ca->keys.key);
    out->keys.links = ca->keys.links ? must_have(X509_chain_up_ref(ca->keys.links)) : NULL;
}

void stored_ca_make(const struct stored_ca *old, int64_t created_at, int64_t revoked_at,
                    struct stored_ca *out)
{
    stored_ca_free(out);
    EVP_PKEY *key = certificate_key_new();
    X509 *root = certificate_make_root(key);
    *out =
        (struct stored_ca){ .keys = { root, key, NULL }, .created_at = created_at, .revoked_at = revoked_at };
    if (!old->keys.certificate)
        return;
    struct certificate_authority signer = { old->keys.certificate, old->keys.key };
    STACK_OF(X509) *links =
        must_have(old->keys.links ? X509_chain_up_ref(old->keys.links) : sk_X509_new_null());
    if (sk_X509_num(links) == CA_MAX_LINKS)
        X509_free(sk_X509_pop(links));
    out->keys.links = must_have(sk_X509_unshift(links, certificate_make_link(signer, root)) ? links : NULL);
}

bool stored_ca_same(const struct stored_ca *a, const struct stored_ca *b)
{
    return a->keys.certificate && b->keys.certificate &&
           X509_cmp(a->keys.certificate, b->keys.certificate) == 0;
}

/* With no revocation between them, the later one only filled a store that had lost the earlier. */
bool stored_ca_outranks(const struct stored_ca *a, const struct stored_ca *b)
{
    if (!a->keys.certificate || !b->keys.certificate)
        return a->keys.certificate != NULL;
    return a->revoked_at != b->revoked_at ? a->revoked_at > b->revoked_at : a->created_at < b->created_at;
}

static bool is_signed_by(X509 *certificate, X509 *issuer)
{
    bool is_signed = X509_check_issued(issuer, certificate) == X509_V_OK &&
                     X509_verify(certificate, X509_get0_pubkey(issuer)) == 1;
    ERR_clear_error();
    return is_signed;
}

bool stored_ca_follows(const struct stored_ca *ca, const struct stored_ca *old)
{
    for (int i = 0; i < sk_X509_num(ca->keys.links); i++)
        if (is_signed_by(sk_X509_value(ca->keys.links, i), old->keys.certificate))
            return true;
    return false;
}

/* Reading */

static X509 *read_certificate(json_object *value)
{
    OWNED_PEM pem = { 0 };
    struct error unused;
    bool ok = json_string(value) && pem_parse(json_string(value), &pem, &unused) && pem.key_count == 0 &&
              sk_X509_num(pem.certificates) == 1 && X509_check_ca(sk_X509_value(pem.certificates, 0)) == 1;
    ERR_clear_error();
    return ok ? sk_X509_pop(pem.certificates) : NULL;
}

static bool read_key(const char *text, struct ca_keys *keys, struct error *error)
{
    OWNED_PEM pem = { 0 };
    if (!text || !pem_parse(text, &pem, error) || pem.key_count != 1 || !pem.is_private[0] ||
        !certificate_key_is_p256(pem.keys[0]))
        return fail(error, "private_key must be one P-256 private key, in PEM");
    /* The encoding holds both halves, so a damaged private one would still match the certificate. */
    EVP_PKEY_CTX *context = must_have(EVP_PKEY_CTX_new_from_pkey(NULL, pem.keys[0], NULL));
    bool matches =
        EVP_PKEY_pairwise_check(context) == 1 && X509_check_private_key(keys->certificate, pem.keys[0]) == 1;
    EVP_PKEY_CTX_free(context);
    ERR_clear_error();
    if (!matches)
        return fail(error, "private_key is not that of the certificate");
    keys->key = pem.keys[0];
    EVP_PKEY_up_ref(keys->key);
    return true;
}

static bool read_links(json_object *list, struct ca_keys *keys, struct error *error)
{
    if (!json_object_is_type(list, json_type_array) || json_array_length(list) > CA_MAX_LINKS)
        return fail(error, "links must be a list of at most %d certificates", CA_MAX_LINKS);
    X509 *before = keys->certificate; /* which is self-signed, so the first link has its name and key */
    for (size_t i = 0; i < json_array_length(list); i++) {
        X509 *link = read_certificate(json_object_array_get_idx(list, i));
        if (!link || !is_signed_by(before, link)) {
            X509_free(link);
            return fail(error, "links[%zu] must be a CA certificate in PEM that continues the chain", i);
        }
        keys->links = keys->links ? keys->links : must_have(sk_X509_new_null());
        before = must_have(sk_X509_push(keys->links, link) ? link : NULL);
    }
    return true;
}

static bool read_ca(json_object *top, void *out, struct error *error)
{
    static const char *const members[] = { "version",     "created_at",  "revoked_at", "pending",
                                           "certificate", "private_key", "links",      NULL };
    struct stored_ca *ca = out;
    if (!store_json_expect(top, "the store", members, error) ||
        !store_json_read_time(top, "created_at", &ca->created_at, error) ||
        (json_member(top, "revoked_at") && !store_json_read_time(top, "revoked_at", &ca->revoked_at, error)))
        return false;
    if (!json_object_is_type(json_member(top, "pending"), json_type_boolean))
        return fail(error, "pending must be true or false");
    ca->pending = json_object_get_boolean(json_member(top, "pending"));
    ca->keys.certificate = read_certificate(json_member(top, "certificate"));
    if (!ca->keys.certificate || !is_signed_by(ca->keys.certificate, ca->keys.certificate) ||
        !X509_get0_subject_key_id(ca->keys.certificate))
        return fail(error,
                    "certificate must be one self-signed CA certificate with a key identifier, in PEM");
    return read_key(json_string_member(top, "private_key"), &ca->keys, error) &&
           read_links(json_member(top, "links"), &ca->keys, error);
}

bool stored_ca_parse(const struct text *text, struct stored_ca *out, struct error *error)
{
    return store_json_parse(text, STORE_OF_CA, read_ca, out, error);
}

/* Writing */

void stored_ca_write(const struct stored_ca *ca, struct text *out)
{
    OWNED_TEXT pem = { 0 };
    store_json_begin(out);
    store_json_write_time(out, "created_at", ca->created_at);
    json_write_member(out, "revoked_at", ca->revoked_at ? timestamp_format(ca->revoked_at).text : NULL);
    text_add_format(out, ",\"pending\":%s", ca->pending ? "true" : "false");
    certificate_write_chain(ca->keys.certificate, NULL, &pem);
    json_write_member(out, "certificate", pem.data);
    store_json_write_key(out, ca->keys.key, true);
    text_add(out, ",\"links\":[");
    for (int i = 0; i < sk_X509_num(ca->keys.links); i++) {
        text_truncate(&pem, 0);
        certificate_write_chain(sk_X509_value(ca->keys.links, i), NULL, &pem);
        json_write_element(out);
        json_write_string(out, pem.data);
    }
    text_add(out, "]}\n");
}
