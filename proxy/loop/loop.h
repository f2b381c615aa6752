/* The event loop, and all else that the dependencies share. */
#pragma once

#include <sys/queue.h>

#include "base/clock.h"
#include "loop/scheduler.h"
#include "loop/watch.h"

enum { HTTP_STATUS_LIMIT = 600 };

enum change {
    CHANGE_STATE, /* of a dependency, or of anything else that readiness depends on */
    CHANGE_TRUST, /* of what tokens are judged by: policy, keys, audiences, clock; never for a mere refresh */
};

/* Its owner fills in the first two, and keeps it until loop_unsubscribe(). */
struct subscriber {
    void (*on_change)(void *arg); /* it may announce, but not subscribe or unsubscribe */
    void *arg;
    LIST_ENTRY(subscriber) link;
};

struct loop {
    struct event_base *base;
    struct ticker ticker;
    struct watcher *watcher;
    struct scheduler *scheduler;
    bool single_attempt; /* try each dependency once, and never again */
    bool stopping;       /* unready, but still serving */
    uint64_t epoch;      /* how often CHANGE_TRUST was announced; a verdict holds while this stays the same */
    struct event *announcement;
    LIST_HEAD(, subscriber) subscribers;
    struct instant clock_mark; /* how the two clocks stand to each other, as the dependencies know it */
    bool retry_statuses[HTTP_STATUS_LIMIT]; /* those that the operator calls transient */
    TAILQ_HEAD(, dependency) dependencies;
};

void loop_init(struct loop *loop);

/* The one way to say that something has changed. It is safe in the middle of the change: subscribers hear of
 * it later in this turn of the loop, once for any number of calls, and look for themselves what it was. */
void loop_announce(struct loop *loop, enum change change);
void loop_subscribe(struct loop *loop, struct subscriber *subscriber);
void loop_unsubscribe(struct subscriber *subscriber); /* also one that is zeroed or unsubscribed */

/* By how much the wall clock has jumped since `clock_mark`, or 0. */
int64_t loop_clock_jump_ms(const struct loop *loop);

void loop_destroy(struct loop *loop); /* after its dependencies and watches */
