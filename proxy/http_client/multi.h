/* libcurl's multi interface on a libevent loop, within the scheduler's slices. A multi owns the connections
 * that its transfers leave open. */
#pragma once

#include <curl/curl.h>

#include "loop/loop.h"

/* Its owner fills in the first three, and keeps it until transfer_stop(). */
struct transfer {
    CURL *handle;
    void (*done)(CURLcode code, void *arg);
    void *arg;
    struct multi *multi; /* NULL unless it has started */
};

struct multi *multi_new(struct loop *loop, enum lane lane, long max_connections); /* 0 for any number */

/* It is freed, and its connections are closed, once its transfers have been stopped. Takes NULL. */
void multi_release(struct multi *multi);

void transfer_start(struct transfer *transfer, struct multi *multi);
void transfer_stop(struct transfer *transfer); /* does nothing unless it has started */

/* Takes the first steps of what was started now, and not all together at the next turn. Call it only from the
 * loop: it may call the `done` of any transfer. */
void multi_begin(struct multi *multi);
