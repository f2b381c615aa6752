#include "loop/loop.h"

#include "base/clock.h"
#include "loop/dependency.h"

enum { LEAST_JUMP_MS = 900, LONGEST_READING_MS = 50 };

struct instant instant_now(void)
{
    struct instant now;
    do { /* a pause between the two readings would pass for a jump */
        now.monotonic_ms = clock_monotonic_ms();
        now.unix_ms = clock_unix_ms();
    } while (clock_monotonic_ms() - now.monotonic_ms > LONGEST_READING_MS);
    return now;
}

static int64_t jump_between(struct instant from, struct instant to)
{
    int64_t gain_ms = (to.unix_ms - from.unix_ms) - (to.monotonic_ms - from.monotonic_ms);
    return gain_ms > -LEAST_JUMP_MS && gain_ms < LEAST_JUMP_MS ? 0 : gain_ms;
}

int64_t instant_elapsed_ms(struct instant from, struct instant to)
{
    return jump_between(from, to) < 0 ? to.monotonic_ms - from.monotonic_ms : to.unix_ms - from.unix_ms;
}

int64_t loop_clock_jump_ms(const struct loop *loop)
{
    return jump_between(loop->clock_mark, instant_now());
}

static void watch_clock(void *loop)
{
    if (dependencies_follow_clock(loop))
        loop_announce_change(loop);
}

void loop_init(struct loop *loop)
{
    struct event_config *config = must_have(event_config_new());
    /* The changelist saves two system calls a request; it is safe as we never dup() a socket. */
    event_config_set_flag(config, EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST | EVENT_BASE_FLAG_NOLOCK |
                                      EVENT_BASE_FLAG_IGNORE_ENV);
    *loop = (struct loop){ .base = must_have(event_base_new_with_config(config)) };
    event_config_free(config);
    ticker_init(&loop->ticker, loop->base);
    loop->watcher = watcher_new(loop->base, &loop->ticker);
    loop->scheduler = scheduler_new(loop->base);
    TAILQ_INIT(&loop->dependencies);
    loop->clock_mark = instant_now();
    periodic_start(&loop->ticker, &loop->clock_watch, 1, watch_clock, loop);
}

void loop_destroy(struct loop *loop)
{
    periodic_stop(&loop->clock_watch);
    scheduler_free(loop->scheduler);
    watcher_free(loop->watcher);
    ticker_destroy(&loop->ticker);
    event_base_free(loop->base);
    *loop = (struct loop){ 0 };
}

void loop_announce_change(const struct loop *loop)
{
    if (loop->review)
        event_active(loop->review, EV_TIMEOUT, 0);
    if (loop->on_change)
        loop->on_change(loop->arg);
}
