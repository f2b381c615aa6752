#include "loop/loop.h"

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
}

void loop_destroy(struct loop *loop)
{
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
