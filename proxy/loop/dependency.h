/* Runs a dependency machine on the event loop, and logs and counts what it does. */
#pragma once

#include "base/metrics.h"
#include "loop/loop.h"
#include "probes/policies.h"

enum dependency_kind { KIND_METADATA, KIND_SIGNER, KIND_ISSUER };
const char *dependency_kind_name(enum dependency_kind kind);

struct driver_options {
    enum dependency_kind kind;
    const char *name;
    bool gates_readiness;
    struct dependency_policy policy;
    void (*attempt)(void *arg); /* must lead to one driver_finish(); only ever called from the loop */
    void *arg;
};

/* Others may read the fields. */
struct driver {
    struct dependency machine;
    char *name;
    enum dependency_kind kind;
    bool gates_readiness;
    void (*attempt)(void *arg);
    void *arg;
    struct supervisor *supervisor;
    struct event *timer;
    int64_t started_us;
    uint64_t outcomes[OUTCOME_COUNT];
    struct histogram durations;
    TAILQ_ENTRY(driver) link;
};

struct driver *driver_new(struct supervisor *supervisor, const struct driver_options *options);
void driver_free(struct driver *driver); /* wakes its waiters first */

/* See the functions of the same names in probes/dependency.h. */
void driver_finish(struct driver *driver, const struct attempt_result *result);
void driver_observe(struct driver *driver, const struct attempt_result *result);
bool driver_await(struct driver *driver, struct dependency_waiter *waiter);
void driver_stop(struct driver *driver);
bool driver_usable(const struct driver *driver);

/* Why it is not usable. */
const char *driver_cause(const struct driver *driver);

/* Seconds until asking again may help, for Retry-After. */
int driver_retry_after(const struct driver *driver);
