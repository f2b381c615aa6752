/* The event loop, and all else that the dependencies share. */
#pragma once

#include <sys/queue.h>

#include "loop/scheduler.h"
#include "loop/watch.h"

enum { HTTP_STATUS_LIMIT = 600 };

/* A time by both clocks. The monotonic one stands still while the machine sleeps, and the other can be set.
 */
struct instant {
    int64_t monotonic_ms;
    int64_t unix_ms;
};

struct instant instant_now(void);

/* By the wall clock, unless that has been set back, which makes nothing younger. */
int64_t instant_elapsed_ms(struct instant from, struct instant to);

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
    uint64_t epoch; /* raised by a change to what tokens are judged by: policy, keys, audiences, clock */
    struct instant clock_mark; /* how the two clocks stand to each other, as the dependencies know it */
    struct periodic clock_watch;
    bool retry_statuses[HTTP_STATUS_LIMIT]; /* those that the operator calls transient */
    TAILQ_HEAD(, dependency) dependencies;
};

void loop_init(struct loop *loop);
void loop_announce_change(const struct loop *loop);

/* By how much the wall clock has jumped since `clock_mark`, or 0. */
int64_t loop_clock_jump_ms(const struct loop *loop);

void loop_destroy(struct loop *loop); /* after its dependencies and watches */
