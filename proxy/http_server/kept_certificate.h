/* A key that never leaves memory, and a certificate for it that is renewed at half its life. It is a
 * dependency, usable while the certificate is valid, whatever becomes of the renewals. */
#pragma once

#include <openssl/ssl.h>

#include "loop/dependency.h"

/* What is pointed to must outlast the kept certificate. */
struct certificate_source {
    enum dependency_kind kind;
    const char *peer;            /* as in `struct dependency_options` */
    const struct strings *hosts; /* the names and addresses that a certificate must be for */
    struct backoff backoff;
    bool may_lack_ca; /* it is a dependency only once kept_certificate_follow() has named one */
    /* Must lead to one kept_certificate_take() or kept_certificate_fail(). */
    void (*ask)(void *arg, EVP_PKEY *key);
    void *arg;
};

struct kept_certificate;

/* Takes over `key`. */
struct kept_certificate *kept_certificate_new(struct loop *loop, EVP_PKEY *key,
                                              const struct certificate_source *source);
void kept_certificate_free(struct kept_certificate *kept); /* after its listeners; takes NULL */

/* `pem` has the leaf first. A chain that does not fit the key, the hosts or the clock counts as a failure. */
void kept_certificate_take(struct kept_certificate *kept, const char *pem);
void kept_certificate_fail(struct kept_certificate *kept, const struct attempt_result *failure);

/* Says which CA signs at present, by its subject key identifier in hex, or NULL if there is none. A
 * certificate of another CA is renewed at once, unless its chain shows that the other is the later one. */
void kept_certificate_follow(struct kept_certificate *kept, const char *ca);

/* Gives it to a handshake. False while there is no valid one. */
MUST_CHECK bool kept_certificate_present(const struct kept_certificate *kept, SSL *tls);
