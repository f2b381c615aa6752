/* The input is tried as a guard's request for a certificate: as it is, and as the DER within one. */
#include <openssl/pem.h>

#include "fuzz.h"
#include "keys/certificates.h"

static void check_request(const char *pem, size_t length)
{
    struct error error;
    EVP_PKEY *key = certificate_request_read(pem, length, &error);
    if (!key) {
        require_reason(error.text);
        return;
    }
    EVP_PKEY *ca_key = certificate_key_new();
    X509 *root = certificate_make_root(ca_key);
    OWNED_STRINGS names = { 0 };
    strings_add(&names, "a.b.svc");
    X509 *leaf = certificate_make_leaf((struct certificate_authority){ root, ca_key }, key, &names, 0);
    REQUIRE(EVP_PKEY_get_bits(key) == 256 && EVP_PKEY_eq(X509_get0_pubkey(leaf), key) == 1);
    X509_free(leaf);
    X509_free(root);
    EVP_PKEY_free(ca_key);
    EVP_PKEY_free(key);
}

void fuzz(const struct text *input)
{
    check_request(input->data, input->length);
    BIO *memory = must_have(BIO_new(BIO_s_mem()));
    char *pem = NULL;
    PEM_write_bio(memory, PEM_STRING_X509_REQ, "", (const unsigned char *)input->data, (long)input->length);
    long length = BIO_get_mem_data(memory, &pem);
    check_request(pem, (size_t)length);
    BIO_free(memory);
}
