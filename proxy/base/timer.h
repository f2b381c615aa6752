#pragma once

#include <event2/event.h>
#include <stdint.h>

/* Sets `timer` to fire after the delay, or that often if it persists. A negative delay counts as none. */
static inline void timer_start(struct event *timer, int64_t delay_ms)
{
    if (delay_ms < 0)
        delay_ms = 0;
    event_add(timer, &(struct timeval){ .tv_sec = delay_ms / 1000, .tv_usec = delay_ms % 1000 * 1000 });
}
