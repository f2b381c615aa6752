/* A key that never leaves memory, and a certificate for it that is renewed at half its life. It is a
 * dependency, usable while the certificate is valid, whatever becomes of the renewals. */
#pragma once

#include <openssl/ssl.h>

#include "loop/dependency.h"

/* What is pointed to must outlast the kept certificate. */
struct certificate_source {
    enum dependency_kind kind;
    const char *name;            /* of the dependency */
    const char *peer;            /* as in `struct dependency_options` */
    const struct strings *hosts; /* the names and addresses that a certificate must be for */
    struct backoff backoff;
    /* Asks for a certificate for `key`. It must lead to one kept_certificate_take(), or to one
     * dependency_finish() with a failure. */
    void (*ask)(void *arg, EVP_PKEY *key);
    void *arg;
};

/* Others may read the first three fields. */
struct kept_certificate {
    struct dependency *dependency;
    STACK_OF(X509) * chain; /* the leaf first; NULL until there is one */
    unsigned generation;    /* goes up with each new chain */

    struct certificate_source source;
    EVP_PKEY *key;
    char *authority;            /* the last that kept_certificate_follow() was told */
    int64_t authority_pause_ms; /* between the renewals that it brings about */
};

struct kept_certificate *kept_certificate_new(struct loop *loop, const struct certificate_source *source);
void kept_certificate_free(struct kept_certificate *kept); /* after its listeners; takes NULL */

/* Ends the attempt. A chain that does not fit the key, the hosts or the clock is a failure, and replaces
 * nothing. `pem` has the leaf first. */
void kept_certificate_take(struct kept_certificate *kept, const char *pem);

/* Says which CA signs at present, by its subject key identifier in hex. A certificate of another is renewed
 * at once, unless its chain shows that the other is the later one. Call it as often as you like. */
void kept_certificate_follow(struct kept_certificate *kept, const char *authority);

/* For listeners. */
bool kept_certificate_is_valid(const struct kept_certificate *kept);
MUST_CHECK bool kept_certificate_apply(const struct kept_certificate *kept, SSL_CTX *context);
