/* Runs a dependency machine on the event loop, and logs and counts what it does. */
#pragma once

#include "base/metrics.h"
#include "base/string_list.h"
#include "loop/loop.h"
#include "probes/policies.h"

enum dependency_kind {
    KIND_METADATA,
    KIND_SIGNER,
    KIND_ISSUER,
    KIND_SERVICE,
    KIND_POLICIES, /* the AccessPolicies, or the trust file's ConfigMap */
    KIND_CA,       /* and the certificate of the listener that it certifies */
    KIND_WEBHOOK,
    KIND_FILE,
    KIND_GUARD,
    KIND_CERTIFICATE, /* a guard's */
    KIND_FORWARD,
    KIND_COUNT
};

struct dependency_traits {
    const char *name;   /* in metrics and /statusz */
    const char *check;  /* of readiness, which fails while one that gates it is unusable; NULL if none may */
    bool always_listed; /* else that check is listed only if there is such a dependency */
    bool many;          /* so a report must say which one */
    /* What stands before its name when a token has to wait for it. NULL if no token does. */
    const char *awaited;
    const char *awaited_unnamed; /* to say instead of both, if its name is an address */
};

extern const struct dependency_traits dependency_traits[KIND_COUNT];

struct dependency_options {
    enum dependency_kind kind;
    const char *name;
    const char *peer; /* whom an attempt waits for, without credentials; may be NULL */
    bool gates_readiness;
    struct dependency_policy policy;
    void (*attempt)(void *arg); /* must lead to one dependency_finish(); only ever called from the loop */
    /* For the `check` command: what a success found, and any further lines. */
    void (*describe)(void *arg, struct text *found, struct strings *notes);
    void *arg;
};

/* Others may read the fields. */
struct dependency {
    struct dependency_machine machine;
    char *name;
    char *first_cause; /* why it is not usable until the first attempt ends */
    enum dependency_kind kind;
    bool gates_readiness;
    void (*attempt)(void *arg);
    void (*describe)(void *arg, struct text *found, struct strings *notes);
    void *arg;
    struct loop *loop;
    struct event *timer;
    int64_t started_us;
    uint64_t outcomes[OUTCOME_COUNT];
    struct histogram durations;
    TAILQ_ENTRY(dependency) link;
};

struct dependency *dependency_new(struct loop *loop, const struct dependency_options *options);
void dependency_free(struct dependency *dependency); /* wakes its waiters first */

/* See the machine_ functions in probes/dependency_machine.h. */
void dependency_finish(struct dependency *dependency, const struct attempt_result *result);
void dependency_observe(struct dependency *dependency, const struct attempt_result *result);
bool dependency_await(struct dependency *dependency, struct dependency_waiter *waiter);
void dependency_hurry(struct dependency *dependency, int64_t pause_ms);
void dependency_stop(struct dependency *dependency);
bool dependency_usable(const struct dependency *dependency);

/* Tells each of them if the wall clock has jumped. Call it at each tick. It runs no attempt itself. */
void dependencies_follow_clock(struct loop *loop);

/* `delay_ms` less up to a fifth, so that those who start together drift apart. */
int64_t with_jitter(int64_t delay_ms);

/* Whether a report that gives its kind must also say which one it is. */
bool dependency_needs_naming(const struct dependency *dependency);

/* Why it is not usable. */
const char *dependency_cause(const struct dependency *dependency);

/* Seconds until asking again may help, for Retry-After. Takes NULL, as a signer that keeps no token has none.
 */
int dependency_retry_after(const struct dependency *dependency);
