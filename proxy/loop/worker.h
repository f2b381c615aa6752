/* Runs work that would block the loop, such as making an RSA key or waiting for a disk, in a thread. */
#pragma once

#include <event2/event.h>
#include <pthread.h>

#include "base/error.h"

/* Its owner fills in the first three, and keeps it until `done` or worker_cancel(). */
struct worker {
    void (*run)(void *arg);  /* in the thread: it may not log, or touch what the loop does meanwhile */
    void (*done)(void *arg); /* from the loop */
    void *arg;
    struct event *ended; /* NULL unless it is running */
    int event_fd;        /* by which the thread wakes the loop */
    pthread_t thread;
};

MUST_CHECK bool worker_start(struct worker *worker, struct event_base *base, struct error *error);

/* Waits for `run` to return, if it is running. `done` is not called. */
void worker_cancel(struct worker *worker);
