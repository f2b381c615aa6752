/* Log lines on their way to standard error. A reader that stalls cannot block the loop: lines wait here,
 * within bounds. Like the logger's settings, this is global. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/text.h"

/* Its owner fills in the first two, and keeps it until it is woken: once, from the loop, within 2 s. */
struct log_waiter {
    void (*wake)(bool written, void *arg);
    void *arg;
    bool written;
    TAILQ_ENTRY(log_waiter) link;
};

/* While attached, the lines of one turn of the loop leave together at its end. Otherwise each leaves at once,
 * if it can. `on_change` is called when log_queue_problem() may have changed. */
void log_queue_attach(struct event_base *base, void (*on_change)(void *arg), void *arg);
void log_queue_detach(void); /* wakes every waiter */

/* With a `waiter`, which needs the loop, the line is withdrawn if it cannot be written in time. An empty line
 * only waits for those before it. Any other line is dropped, and counted, when the reader is far behind. */
void log_queue_add(const struct text *text, struct log_waiter *waiter);
uint64_t log_queue_dropped(void);

/* Why the log is not being written, or NULL. */
const char *log_queue_problem(void);

/* Whether the log works, after another try if it did not. */
bool log_queue_works(void);

/* True while work that adds lines should wait for the reader. */
bool log_queue_is_behind(void);

/* Outside the loop: waits for the reader until `deadline`, and returns how many lines are still unwritten. */
size_t log_queue_drain(int64_t deadline);

/* One try, which does not block, at some other stream than the log. */
bool write_without_waiting(int fd, const char *text);
