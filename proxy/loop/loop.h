/* The event loop, and all else that the dependencies share. */
#pragma once

#include <sys/queue.h>

#include "loop/scheduler.h"
#include "loop/watch.h"

enum { HTTP_STATUS_LIMIT = 600 };

struct supervisor {
    struct event_base *base;
    struct watcher *watcher;
    struct scheduler *scheduler;
    bool single_attempt;          /* try each dependency once, and never again */
    void (*on_change)(void *arg); /* some dependency may have changed state; may be NULL */
    void *arg;
    bool retry_statuses[HTTP_STATUS_LIMIT]; /* those that the operator calls transient */
    TAILQ_HEAD(, driver) drivers;
};

void supervisor_init(struct supervisor *supervisor);
void supervisor_announce_change(const struct supervisor *supervisor);
void supervisor_destroy(struct supervisor *supervisor); /* after its drivers and watches */
