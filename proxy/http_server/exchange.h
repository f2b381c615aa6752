/* The inside of a relay, for relay.c alone: all that follows the verdict on a request. */
#pragma once

#include "http_server/flow.h"
#include "http_server/relay_hooks.h"
#include "http_server/server.h"
#include "http_server/upstream.h"

struct relay {
    struct relay_options options;
    struct destination *destination;
    LIST_HEAD(, exchange) admitted;
    size_t large_heads; /* the memory of those that are admitted */
    struct periodic sweep;
};

/* How far one request has come. It starts zeroed. */
struct progress {
    enum {
        AWAITING_HEAD,
        AWAITING_VERDICT,
        RELAYING,
        ENDING, /* all that is left is to send the client what it has been written */
    } phase;
    bool was_judged;
    bool was_admitted;
    bool cannot_be_stale; /* the upstream's connection is new, or has sent an interim reply */
    bool awaits_continue; /* so the client is right to send nothing */
    bool is_isolated;     /* the upstream's connection ends with it, and the client's need not */
    bool request_is_over;
    bool reply_is_whole;
    bool keeps_alive;
    bool ends_by_close; /* so only a reset can show the client that the reply is cut short */
    int status;
    size_t large_head; /* its share of `large_heads` */
    int64_t began_us;
    char *failure;
    struct text added_fields;
};

/* A client's connection, with its current request. */
struct exchange {
    struct connection connection;
    struct relay *relay;
    struct upstream upstream;
    struct flow requests, replies;
    struct progress now;
    void *note;
    bool is_being_judged;
    int64_t stalled_since; /* 0 after any event */
    LIST_ENTRY(exchange) link;
};

/* A reply of our own. Unless `keeps_alive` is set, it ends the connection. */
void exchange_answer(struct exchange *exchange, int status, const char *error, const char *description);

/* False if the upstream has closed between requests, and the client's connection is therefore closing. */
bool exchange_watch_idle_upstream(struct exchange *exchange);

void exchange_advance(struct exchange *exchange); /* after a verdict; it may free the exchange */
void exchange_count_memory(struct exchange *exchange);
bool exchange_is_abandoned(struct exchange *exchange, void *time_ms); /* by its client; asked every second */
void exchange_release(struct connection *connection);
