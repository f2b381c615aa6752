/* Looks host names up on threads. A lookup cannot be stopped, so libcurl's own would leave a thread behind
 * for every fetch that gave up. Here all who want a name share a lookup, and the lookups are counted. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Its owner fills in the first three, and keeps it and the name until `done` or question_cancel(). */
struct question {
    const char *name;
    /* The addresses are borrowed, with commas between and IPv6 in brackets. NULL if none was found. */
    void (*done)(const char *addresses, void *arg);
    void *arg;
    struct question_list *list; /* NULL unless it is waiting */
    TAILQ_ENTRY(question) link;
};

struct resolver;

struct resolver *resolver_new(struct event_base *base);
void resolver_free(struct resolver *resolver); /* once no question waits; never waits for a thread */

/* `done` is called once, perhaps before this returns. */
void resolver_ask(struct resolver *resolver, struct question *question);
void question_cancel(struct question *question); /* does nothing unless it is waiting */
