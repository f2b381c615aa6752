/* A guard's certificate, which it asks the issuer for if its view names a CA. */
#pragma once

#include "http_server/kept_certificate.h"
#include "traffic/view_keeper.h"

/* It starts zeroed, and must not move. Others may use the first field. */
struct guard_certificate {
    struct kept_certificate *kept;

    struct view_keeper *keeper;
    struct strings hosts;
    struct url url;
    struct fetch *fetch;
    struct text identity; /* as shown by that fetch */
    struct text request;
};

/* It uses the keeper's connection, so the replica that named the CA is likely to sign. */
MUST_CHECK bool guard_certificate_init(struct guard_certificate *certificate, struct loop *loop,
                                       struct view_keeper *keeper, const struct view_options *options,
                                       struct error *error);
void guard_certificate_free(struct guard_certificate *certificate); /* before the keeper */
