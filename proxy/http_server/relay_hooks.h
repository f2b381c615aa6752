/* What a relay's owner gives it: where requests go, and who judges them. */
#pragma once

#include "http/head.h"
#include "loop/authorities.h"
#include "net/url.h"

struct exchange; /* a request and its reply; it lasts from `judge` until `on_end` returns */

struct exchange_result {
    int status;          /* of the final reply; 0 if the exchange ended before there was one */
    int64_t duration_us; /* since `judge` */
    const char *failure; /* NULL, or why the upstream gave no reply (the status is 502) or only part of one */
};

/* All that it points to must outlast the relay. The functions of relay.h call no hook, but where they say so.
 */
struct relay_options {
    const struct url *upstream;      /* "localhost" is either loopback address */
    const char *guard_name;          /* that a guard must prove, with no wildcard; NULL for the URL's host */
    struct authorities *authorities; /* for an https upstream; NULL for the system's */
    const char *host;                /* replaces the Host field, unless NULL */
    size_t note_size;                /* see exchange_note() */

    /* A server that answers without reading a body may run that as its next request, which nobody has judged.
     * With this, a request whose body could hide one is the last on its upstream connection. */
    bool isolates_bodies;

    /* Must lead to one exchange_admit() or exchange_refuse(), now or later, unless `on_end` comes first. */
    void (*judge)(struct exchange *exchange, void *arg);
    /* Whether a field of the client's is kept from the upstream. May be NULL. */
    bool (*drops)(struct exchange *exchange, const struct http_field *field, void *arg);
    /* The head of the upstream's final reply, or of its 101. May be NULL. */
    void (*on_reply)(struct exchange *exchange, const struct http_head *reply, void *arg);
    /* Once for each `judge`, however the exchange ends. May be NULL. */
    void (*on_end)(struct exchange *exchange, const struct exchange_result *result, void *arg);
    void *arg;
};
