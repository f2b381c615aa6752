/* Runs work that would block the loop, such as making an RSA key or waiting for a disk, in a thread. */
#pragma once

#include <event2/event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/error.h"

/* Its owner fills in the first three, and keeps it until `done` or worker_cancel(). */
struct worker {
    void (*run)(void *arg);  /* in the thread: it may not log, or touch what the loop does meanwhile */
    void (*done)(void *arg); /* from the loop */
    void *arg;
    bool running;
    pthread_t thread;
    atomic_bool parted; /* the thread has ended, or was abandoned: whoever comes second clears up */
    void (*discard)(void *arg);
    LIST_ENTRY(worker) link;
};

MUST_CHECK bool worker_start(struct worker *worker, struct event_base *base, struct error *error);

/* Waits for `run` to return, if it is running. `done` is not called. */
void worker_cancel(struct worker *worker);

/* For running work that may never end. It does not wait: `discard` is called in place of `done`, perhaps in
 * the thread, and may free the worker. */
void worker_abandon(struct worker *worker, void (*discard)(void *arg));
