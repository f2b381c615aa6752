/* Stands in front of an application, and decides each request by itself from its view of the service. */
#pragma once

#include "base/text.h"
#include "http_server/server.h"
#include "probes/backoff.h"

/* What is pointed to must outlast the guard. */
struct guard_options {
    const char *service;       /* NAMESPACE/NAME */
    const char *issuer_url;    /* ours */
    const char *identity_file; /* read for each request to the issuer */
    const char *ca_file;       /* the issuer's; NULL for the system's roots */
    struct backoff backoff;

    const struct address *addresses; /* none for `check`, which only asks the issuer */
    size_t address_count;
    unsigned max_connections; /* of each listener */
    const char *upstream;     /* an http:// URL with no path */
    const char *host;         /* replaces the Host header; may be NULL */
    bool logs_all;            /* else only each token's first admission */
};

struct guard;

/* Fails for an upstream that is not plain http, or that is one of the `addresses`. It opens nothing. */
MUST_CHECK bool guard_check_upstream(const char *upstream, const struct address *addresses, size_t count,
                                     struct error *error);

/* Its listeners join `connections->servers`, where a stop finds them to drain. `connections` may be NULL if
 * there are no addresses. */
struct guard *guard_new(struct loop *loop, struct connections *connections,
                        const struct guard_options *options, struct error *error);
void guard_free(struct guard *guard); /* with its listeners and their connections; takes NULL */

void guard_write_metrics(const struct guard *guard, struct text *out);
