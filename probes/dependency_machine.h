/* The state machine of one thing that may start late or fail. It does no I/O and reads no clock: the owner
 * passes the time in, makes the attempts, and calls machine_advance() at machine_next_event(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "probes/backoff.h"

#define DEPENDENCY_NEVER INT64_MAX
enum { DEPENDENCY_MAX_WAITERS = 512, DEPENDENCY_ERROR_SIZE = 768 };

enum dependency_state {
    DEPENDENCY_WAITING,
    DEPENDENCY_TRYING,
    DEPENDENCY_READY,
    DEPENDENCY_STALE, /* succeeded before, fails now */
    DEPENDENCY_FAILED,
};

enum outcome {
    OUTCOME_TRANSIENT,
    OUTCOME_FIXABLE, /* looks like an error, but can be fixed while we run */
    OUTCOME_PERMANENT,
    OUTCOME_OK,
    OUTCOME_COUNT,
};

struct attempt_result {
    enum outcome outcome;
    const char *error;      /* on failure; copied */
    int64_t retry_after_ms; /* on failure; 0 if the peer named no time */
    int64_t refresh_ms;     /* on success; 0 for the policy's */
    int64_t valid_ms;       /* on success: how long it holds; 0 for ever */
    bool invalidates;       /* on failure: what the last success gave is gone, and no grace applies */
};

struct dependency_policy {
    struct backoff backoff;
    int64_t refresh_ms; /* from a success to the next attempt */
    int64_t grace_ms;   /* how long it stays usable once it fails */

    /* These three apply until the first success. */
    unsigned max_attempts; /* 0 for no limit */
    bool permanent_is_fatal;
    bool on_demand; /* no timer: waiters force attempts, spaced by the backoff */

    int64_t force_interval_ms;   /* between forced attempts while unusable */
    int64_t refetch_interval_ms; /* between forced attempts while usable */
    bool defer_forced;           /* a waiter that comes too soon waits for its turn */
};

struct dependency_waiter {
    void (*wake)(void *arg); /* the attempt ended or the deadline passed; look at the dependency to tell */
    void *arg;
    int64_t deadline;
    bool patient; /* if it comes too soon it waits for its turn, as all do with `defer_forced` */
    bool joined;  /* set by machine_await(): its attempt was under way, and may miss the latest change */
    TAILQ_ENTRY(dependency_waiter) link;
};

struct machine_hooks {
    void (*start_attempt)(void *arg); /* leads to one machine_finish(), perhaps before it returns */
    void (*recorded)(void *arg, const struct attempt_result *result, enum dependency_state before);
    uint32_t (*random)(void);
    void *arg;
};

/* Others may read the fields; only the functions below write them. */
struct dependency_machine {
    struct dependency_policy policy;
    struct machine_hooks hooks;

    bool resolved; /* has succeeded at least once */
    bool failing;
    bool failed;
    bool stopped;
    bool in_flight;
    bool forced; /* the attempt in flight, or the last one */

    unsigned attempts;        /* ever started */
    unsigned failures;        /* timer attempts in a row */
    unsigned forced_failures; /* forced attempts in a row */
    int64_t next_attempt;
    int64_t next_force;
    int64_t next_refetch;
    int64_t hold_until; /* Retry-After */
    int64_t failing_since;
    int64_t valid_until;
    int64_t valid_ms;                  /* of the last success */
    int64_t started_at;                /* of the last attempt */
    int64_t hurried_to;                /* when to follow the attempt in flight, which may be out of date */
    int64_t jumped_ms;                 /* the sum of the wall clock's jumps since the last success */
    char error[DEPENDENCY_ERROR_SIZE]; /* empty unless failing */

    TAILQ_HEAD(dependency_waiters, dependency_waiter) waiters; /* earliest deadline first */
    unsigned waiter_count;
};

/* The first attempt is due at once. */
void machine_init(struct dependency_machine *machine, const struct dependency_policy *policy,
                  const struct machine_hooks *hooks, int64_t now);

/* Wakes the waiters whose time is up and starts an attempt if one is due. */
void machine_advance(struct dependency_machine *machine, int64_t now);
int64_t machine_next_event(const struct dependency_machine *machine, int64_t now);

/* Ends the attempt in flight and wakes every waiter. */
void machine_finish(struct dependency_machine *machine, const struct attempt_result *result, int64_t now);

/* Takes note of how real use went, between attempts. It never ends in DEPENDENCY_FAILED. */
void machine_observe(struct dependency_machine *machine, const struct attempt_result *result, int64_t now);

/* Joins the attempt in flight, or asks for one if the policy allows. After true the waiter is woken exactly
 * once, never from inside this call, and must live until then. */
bool machine_await(struct dependency_machine *machine, struct dependency_waiter *waiter, int64_t now);

/* What an attempt would find has changed: the next starts soon, but `pause_ms` after the last at the
 * earliest. */
void machine_hurry(struct dependency_machine *machine, int64_t pause_ms, int64_t now);

/* The wall clock has jumped against `now`. A jump forwards counts as time that passed, as it does in a
 * suspend. A jump back undoes those, adds no life beyond that, and brings on the next attempt: what the last
 * one gave may be dated in the future. */
void machine_clock_jumped(struct dependency_machine *machine, int64_t jump_ms, int64_t now);

/* How much older the last success is than `now` shows. */
int64_t machine_lost_ms(const struct dependency_machine *machine);

/* Wakes every waiter and takes no more. A result that arrives later is ignored. */
void machine_stop(struct dependency_machine *machine);

bool machine_usable(const struct dependency_machine *machine, int64_t now);
enum dependency_state machine_state(const struct dependency_machine *machine);
const char *dependency_state_name(enum dependency_state state);
const char *outcome_name(enum outcome outcome);
