#include "loop/loop.h"

#include "base/clock.h"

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

static void tell_subscribers(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct loop *loop = arg;
    const struct subscriber *subscriber;
    LIST_FOREACH(subscriber, &loop->subscribers, link)
        if (!event_base_got_break(loop->base))
            subscriber->on_change(subscriber->arg);
}

void loop_announce(struct loop *loop, enum change change)
{
    loop->epoch += change == CHANGE_TRUST;
    event_active(loop->announcement, EV_TIMEOUT, 0);
}

void loop_subscribe(struct loop *loop, struct subscriber *subscriber)
{
    LIST_INSERT_HEAD(&loop->subscribers, subscriber, link);
}

void loop_unsubscribe(struct subscriber *subscriber)
{
    if (subscriber->on_change)
        LIST_REMOVE(subscriber, link);
    subscriber->on_change = NULL;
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
    loop->scheduler = scheduler_new(loop->base);
    loop->watcher = watcher_new(&loop->ticker, loop->scheduler);
    loop->announcement = must_have(evtimer_new(loop->base, tell_subscribers, loop));
    TAILQ_INIT(&loop->dependencies);
    loop->clock_mark = instant_now();
}

void loop_destroy(struct loop *loop)
{
    event_free(loop->announcement);
    scheduler_free(loop->scheduler);
    watcher_free(loop->watcher);
    ticker_destroy(&loop->ticker);
    event_base_free(loop->base);
    *loop = (struct loop){ 0 };
}
