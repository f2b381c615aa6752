/* Runs the loop from start to stop: signals, the startup timeout, systemd, draining, and the last log line.
 */
#pragma once

#include "cli/app.h"
#include "cli/command.h"
#include "http_server/server.h"

/* It starts zeroed. */
struct lifecycle {
    struct app *app;
    struct connections *connections; /* whose listeners a stop drains; may be NULL */
    const struct server *probes;     /* the one that it leaves open; may be NULL */

    bool ready;
    char *status; /* as last told to systemd */
    struct event *startup_timer;
    struct event *stop_timer;
    int64_t drain_deadline; /* until when the stop may still wait; 0 until the delay is over */

    const char *fatal; /* why the process must exit 1, or NULL */
    char *failed_dependency;
    unsigned attempts;
    struct error cause;
};

/* Outside the loop a signal waits, so that it cannot turn a clean stop into a kill. */
void lifecycle_hold_signals(bool hold);

/* Returns once the loop should turn no more. Requests may still be open. */
void lifecycle_run(struct lifecycle *lifecycle);

/* Closes the app, which answers what still waits on it, and has the loop write those answers. */
void lifecycle_close(struct lifecycle *lifecycle);

/* Ends the app, says how the process ends, and waits for the log. */
enum exit_code lifecycle_end(struct lifecycle *lifecycle);
