/* The CA as a store holds it; docs/keys.md describes the format. It does no I/O, and times are Unix seconds.
 */
#pragma once

#include <openssl/x509.h>

#include "base/error.h"
#include "base/text.h"

enum { CA_MAX_LINKS = 4 };

struct ca_keys {
    X509 *certificate; /* self-signed */
    EVP_PKEY *key;
    STACK_OF(X509) * links; /* what follows a leaf in its chain, newest first; NULL if there are none */
};

/* It starts zeroed, which is the CA of an empty store. */
struct stored_ca {
    struct ca_keys keys;
    int64_t created_at;
    int64_t revoked_at; /* 0 for never */
    bool pending;       /* the command that stored it has not seen it last */
};

#define OWNED_STORED_CA CLEANUP(stored_ca_free) struct stored_ca

void stored_ca_free(struct stored_ca *ca);
void stored_ca_copy(const struct stored_ca *ca, struct stored_ca *out); /* `out` is freed first */

/* A new CA, which `old` signs unless that is empty. `out` is freed first. */
void stored_ca_make(const struct stored_ca *old, int64_t created_at, int64_t revoked_at,
                    struct stored_ca *out);

bool stored_ca_same(const struct stored_ca *a, const struct stored_ca *b); /* by their certificates */

/* Of two copies of one store, whether `a` is the one to keep. */
bool stored_ca_outranks(const struct stored_ca *a, const struct stored_ca *b);

/* Whether `old` has signed one of its links. */
bool stored_ca_follows(const struct stored_ca *ca, const struct stored_ca *old);

/* `out` starts zeroed; free it whatever the result. No error quotes the text. */
MUST_CHECK bool stored_ca_parse(const struct text *text, struct stored_ca *out, struct error *error);
void stored_ca_write(const struct stored_ca *ca, struct text *out);
