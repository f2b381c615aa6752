/* Periodic tasks share one timer, since waking up is nearly all that an idle sidecar costs. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

enum { TICK_MS = 500, TICKS_A_SECOND = 1000 / TICK_MS };

/* Its owner embeds it. A task may not start or stop another. */
struct periodic {
    void (*run)(void *arg); /* NULL while it is stopped */
    void *arg;
    unsigned period; /* in ticks */
    LIST_ENTRY(periodic) link;
};

struct ticker {
    struct event *timer;
    unsigned count;
    LIST_HEAD(, periodic) tasks;
};

void ticker_init(struct ticker *ticker, struct event_base *base);
void ticker_destroy(struct ticker *ticker); /* after its tasks have stopped */

void periodic_start(struct ticker *ticker, struct periodic *task, unsigned period, void (*run)(void *arg),
                    void *arg);
void periodic_stop(struct periodic *task); /* also one that is zeroed or stopped */
