/* The event loop, and all else that the dependencies share. */
#pragma once

#include <sys/queue.h>

#include "loop/scheduler.h"
#include "loop/watch.h"

enum { HTTP_STATUS_LIMIT = 600 };

struct loop {
    struct event_base *base;
    struct ticker ticker;
    struct watcher *watcher;
    struct scheduler *scheduler;
    bool single_attempt;          /* try each dependency once, and never again */
    bool stopping;                /* unready, but still serving */
    void (*on_change)(void *arg); /* some dependency may have changed state; may be NULL */
    void *arg;
    struct event *review; /* made active by the same, for one more who wants to know; may be NULL */
    uint64_t epoch; /* raised by a change to anything that tokens are judged by: policy, keys, audiences */
    bool retry_statuses[HTTP_STATUS_LIMIT]; /* those that the operator calls transient */
    TAILQ_HEAD(, dependency) dependencies;
};

void loop_init(struct loop *loop);
void loop_announce_change(const struct loop *loop);
void loop_destroy(struct loop *loop); /* after its dependencies and watches */
