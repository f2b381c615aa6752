/* A relay's connection to where its requests go: the lookup, each address in turn, and TLS, within 5 s. */
#pragma once

#include "http_server/stream.h"
#include "loop/authorities.h"
#include "loop/loop.h"
#include "net/url.h"

struct destination;

/* It borrows all. `guard_name` and `authorities` are as in `struct relay_options`. */
struct destination *destination_new(struct loop *loop, const struct url *url, const char *guard_name,
                                    struct authorities *authorities);
void destination_free(struct destination *destination); /* after its upstreams */

/* The URL's host, and its port unless that is the scheme's own. */
const char *destination_host(const struct destination *destination);

/* It starts zeroed, and must not move. Others may use the first three fields. */
struct upstream {
    enum { UPSTREAM_CLOSED, UPSTREAM_CONNECTING, UPSTREAM_OPEN, UPSTREAM_FAILED } state;
    struct stream stream; /* while it is open */
    char *failure;        /* once it has failed */

    struct attempt *attempt;
    void (*on_ready)(void *arg);
    void *arg;
};

/* `on_ready` is called from the loop once it is open or has failed, and then whenever its stream is ready. */
void upstream_open(struct upstream *upstream, struct destination *destination, void (*on_ready)(void *arg),
                   void *arg);
void upstream_close(struct upstream *upstream); /* in any state */
