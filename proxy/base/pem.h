/* Keys and certificates from PEM text. All or nothing: a file cut off half way must not load as a shorter
 * one. */
#pragma once

#include <openssl/evp.h>
#include <openssl/x509.h>

#include "base/error.h"
#include "base/text.h"

enum { PEM_MAX_KEYS = 16 };

/* It starts zeroed. */
struct pem_contents {
    EVP_PKEY *keys[PEM_MAX_KEYS];
    bool is_private[PEM_MAX_KEYS];
    size_t key_count;
    STACK_OF(X509) * certificates; /* NULL if there are none */
};

#define OWNED_PEM CLEANUP(pem_contents_free) struct pem_contents

void pem_contents_free(struct pem_contents *contents);

/* Fails as pem_parse() does, but hands over each certificate undecoded, and keeps nothing. */
typedef bool pem_take_certificate(const unsigned char *der, long length, void *arg, struct error *error);
MUST_CHECK bool pem_each_certificate(const char *text, pem_take_certificate *take, void *arg,
                                     struct error *error);

/* Both add to `contents`. */
MUST_CHECK bool pem_parse(const char *text, struct pem_contents *contents, struct error *error);
MUST_CHECK bool pem_read_file(const char *path, struct pem_contents *contents, struct error *error);
