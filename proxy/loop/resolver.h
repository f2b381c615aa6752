/* Looks host names up on threads. A lookup cannot be stopped, so libcurl's own would leave a thread behind
 * for every fetch that gave up. Here all who want a name share a lookup, and the lookups are counted. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Its owner fills in the first two, and keeps it until `done` or question_cancel(). */
struct question {
    /* The addresses are borrowed, with commas between and IPv6 in brackets. NULL if none was found.
     * It may not call the resolver. */
    void (*done)(const char *addresses, void *arg);
    void *arg;
    struct host *host; /* NULL unless it is waiting */
    TAILQ_ENTRY(question) link;
};

struct resolver;

/* With `serves_stale`, a name keeps its last addresses for as long as DNS gives no answer (RFC 8767). */
struct resolver *resolver_new(struct event_base *base, bool serves_stale);
void resolver_free(struct resolver *resolver); /* once no question waits; never waits for a thread */

/* The addresses that are known now will not be served once they are stale. */
void resolver_distrust_stale(struct resolver *resolver);

/* `done` is called once, perhaps before this returns. */
void resolver_ask(struct resolver *resolver, const char *name, struct question *question);
void question_cancel(struct question *question); /* does nothing unless it is waiting */
