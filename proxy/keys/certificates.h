/* The X.509 of our own CA: what it signs, and a guard's request to it. Pure; times are Unix seconds. The
 * caller owns what is returned. What is made here fails only for lack of memory, and so is never NULL. */
#pragma once

#include <openssl/x509.h>

#include "base/error.h"
#include "base/string_list.h"

enum {
    CERTIFICATE_LIFE_S = 24 * 3600, /* of a leaf, from when it is made */
    CERTIFICATE_BACKDATE_S = 3600,  /* for peers whose clocks are behind */
    CERTIFICATE_REQUEST_MAX_SIZE = 8192,
};

#define CONTENT_PEM_CHAIN "application/pem-certificate-chain" /* RFC 8555 section 9.1 */
#define CONTENT_PEM "application/x-pem-file"

/* It borrows both. The key is the certificate's own, and is P-256. */
struct certificate_authority {
    X509 *certificate;
    EVP_PKEY *key;
};

EVP_PKEY *certificate_key_new(void); /* P-256 */
bool certificate_key_is_p256(const EVP_PKEY *key);

/* Self-signed, valid by any clock, and with a subject that no other key has. */
X509 *certificate_make_root(EVP_PKEY *key);

/* The subject and key of `root` signed by `old`, so that whoever trusts `old` accepts what `root` signs. */
X509 *certificate_make_link(struct certificate_authority old, const X509 *root);

/* For server authentication only. Each name is an IP address without brackets, or else a DNS name. */
X509 *certificate_make_leaf(struct certificate_authority ca, EVP_PKEY *key, const struct strings *names,
                            int64_t now);

/* Whether a client that wants the DNS name `name` could accept a certificate for `names`. */
bool certificate_names_cover(const struct strings *names, const char *name);

/* Adds a PKCS #10 request in PEM. It names nothing, since only its key counts. */
void certificate_request_write(EVP_PKEY *key, struct text *out);

/* The key of exactly one PEM request, which must be P-256 and have signed it; or NULL. */
MUST_CHECK EVP_PKEY *certificate_request_read(const char *pem, size_t length, struct error *error);

/* Adds the certificate in PEM, and then each of `links`, which may be NULL. base/pem.h reads them. */
void certificate_write_chain(const X509 *first, const STACK_OF(X509) * links, struct text *out);

/* In lowercase hex. */
struct certificate_id {
    char text[65];
};

struct certificate_id certificate_fingerprint(const X509 *certificate); /* SHA-256 of the DER */
struct certificate_id certificate_key_id(X509 *certificate);       /* of its subject; empty if it has none */
struct certificate_id certificate_serial(const X509 *certificate); /* of one that we made */

/* 0 if the time is malformed. */
int64_t certificate_not_before(const X509 *certificate);
int64_t certificate_not_after(const X509 *certificate);
