/* Shares the loop between costly work and all else. Cryptography and large documents get a slice of each
 * turn; what does not fit waits here, so that probes and timers are served between the slices. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

/* Each is a queue. They take turns, so that a flood of one kind of work starves no other. */
enum lane {
    LANE_HELLOS,     /* TLS handshakes that have not begun */
    LANE_HANDSHAKES, /* those that have, so that new ones cannot keep them from ending */
    LANE_PARSING,    /* much input at once */
    LANE_TOKENS,
    LANE_REPORTS, /* metrics and the like */
    LANE_REVIEWS, /* of pods, which anyone may send */
    LANE_RELOADS, /* of files */
    LANE_FETCHES,
    LANE_VAULT, /* apart from the other fetches, which may be hundreds of handshakes */
    LANE_COUNT,
};

/* Its owner fills in the first two, and keeps it until it has run or been cancelled. */
struct job {
    void (*run)(void *arg);
    void *arg;
    struct job_queue *queue; /* NULL unless it is waiting */
    TAILQ_ENTRY(job) link;
};

struct scheduler;

struct scheduler *scheduler_new(struct event_base *base);
void scheduler_free(struct scheduler *scheduler); /* once no job waits */

/* True if nothing waits in `lane`, and this turn's slice is not used up. */
bool scheduler_has_time(struct scheduler *scheduler, enum lane lane);

/* Has the job run once, from the loop. Events that it makes active count as its work. */
void scheduler_defer(struct scheduler *scheduler, enum lane lane, struct job *job);

/* Runs the job before returning if there is time, and else defers it. */
void scheduler_submit(struct scheduler *scheduler, enum lane lane, struct job *job);

void job_cancel(struct job *job); /* does nothing unless it is waiting */

/* Runs every job that waits, for a stop. */
void scheduler_flush(struct scheduler *scheduler);
