/* The certificate of the issuer's secure listener, which its own CA signs. */
#pragma once

#include "http_server/kept_certificate.h"

struct ca;
struct listener_certificate;

/* `ca` and `hosts` must outlast it. */
struct listener_certificate *listener_certificate_new(struct loop *loop, struct ca *ca,
                                                      const struct strings *hosts, struct backoff backoff);
void listener_certificate_free(struct listener_certificate *own); /* after the listener; takes NULL */

/* For `struct server_options`. */
const struct kept_certificate *listener_certificate_kept(const struct listener_certificate *own);
