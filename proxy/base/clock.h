/* Clocks and timers, and times and durations as text. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

int64_t clock_monotonic_ms(void);
int64_t clock_monotonic_us(void);
int64_t clock_unix_ms(void);
int64_t clock_unix_seconds(void);

/* A time by both clocks. The monotonic one stands still while the machine sleeps, and the other can be set.
 */
struct instant {
    int64_t monotonic_ms;
    int64_t unix_ms;
};

struct instant instant_now(void);

/* By how much the wall clock has jumped between the two, or 0. */
int64_t instant_jump_ms(struct instant from, struct instant to);

/* By the wall clock, unless that has been set back, which makes nothing younger. */
int64_t instant_elapsed_ms(struct instant from, struct instant to);

/* Sets `timer` to fire after the delay, or that often if it persists. A negative delay counts as none. */
static inline void timer_start(struct event *timer, int64_t delay_ms)
{
    if (delay_ms < 0)
        delay_ms = 0;
    event_add(timer, &(struct timeval){ .tv_sec = delay_ms / 1000, .tv_usec = delay_ms % 1000 * 1000 });
}

/* Times and durations as text. */

struct time_text {
    char text[40];
};

/* RFC 3339 in UTC: 2026-01-02T03:04:05Z. Empty if the year has not four digits. */
struct time_text timestamp_format(int64_t unix_seconds);
MUST_CHECK bool timestamp_parse(const char *text, int64_t *unix_seconds);

/* Durations read 500ms, 10s, 1.5h or 1h30m, in any letter case, up to ten years. */
struct time_text duration_format(int64_t ms);
MUST_CHECK bool duration_read(const char *text, int64_t *ms, struct error *error);
