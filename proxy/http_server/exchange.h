/* A request and its reply on their way through a relay, as the relay's owner sees them. */
#pragma once

#include "http/head.h"
#include "loop/authorities.h"
#include "net/url.h"

struct exchange; /* it lasts from `judge` until `on_end` returns */

struct exchange_result {
    int status;          /* of the final reply; 0 if the exchange ended before there was one */
    int64_t duration_us; /* since `judge` */
    const char *failure; /* NULL, or why the upstream gave no reply (the status is 502) or only part of one */
};

/* All that it points to must outlast the relay. The functions below call no hook, but where they say so. */
struct relay_options {
    const struct url *upstream;      /* "localhost" is either loopback address */
    const char *tls_name;            /* that an https upstream must prove; NULL for the URL's host */
    struct authorities *authorities; /* for an https upstream; NULL for the system's */
    const char *host;                /* replaces the Host field, unless NULL */
    size_t note_size;                /* see exchange_note() */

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

const struct http_head *exchange_request(const struct exchange *exchange); /* as the client sent it */
const char *exchange_peer(const struct exchange *exchange);                /* its IP address */
bool exchange_is_websocket(const struct exchange *exchange);               /* it asks to become a tunnel */

/* `note_size` bytes for the owner, zeroed before each `judge`. */
void *exchange_note(struct exchange *exchange);

/* Adds a field to what comes next: the request that is admitted, or the refusal. Both strings are copied, and
 * may hold no CR or LF. `drops` is not asked about it, and the client's Connection field cannot remove it. */
void exchange_add_field(struct exchange *exchange, const char *name, const char *value);

void exchange_admit(struct exchange *exchange); /* calls `drops` */

/* Answers with JSON in the form of RFC 6749 section 5.2. */
void exchange_refuse(struct exchange *exchange, int status, const char *error, const char *description);
