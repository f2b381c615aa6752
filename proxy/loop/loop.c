#include "loop/loop.h"

#include "base/clock.h"

int64_t loop_clock_jump_ms(const struct loop *loop)
{
    return instant_jump_ms(loop->clock_mark, instant_now());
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
