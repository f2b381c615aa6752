/* Runs the loop from start to stop: signals, the startup timeout, systemd, draining. */
#pragma once

#include "api/api.h"

struct lifecycle_options {
    int64_t startup_timeout_ms; /* 0 for none */
    int64_t shutdown_delay_ms;
    int64_t shutdown_timeout_ms;
};

/* Why the process must exit 1. */
struct fatal {
    const char *message; /* NULL after a clean stop */
    char *dependency;    /* owned; may be NULL */
    unsigned attempts;
    struct error error;
};

/* Outside the loop a signal waits, so that it cannot turn a clean stop into a kill. */
void lifecycle_hold_signals(bool hold);

/* Returns once the loop should turn no more. Requests may still be open. The result is the time until which
 * the stop may still wait, on the monotonic clock. */
int64_t lifecycle_run(struct api *api, const struct lifecycle_options *options, struct fatal *fatal);
