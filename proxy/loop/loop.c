#include "loop/loop.h"

void supervisor_init(struct supervisor *supervisor)
{
    struct event_config *config = must_have(event_config_new());
    /* The changelist saves two system calls a request; it is safe as we never dup() a socket. */
    event_config_set_flag(config, EVENT_BASE_FLAG_EPOLL_USE_CHANGELIST | EVENT_BASE_FLAG_NOLOCK |
                                      EVENT_BASE_FLAG_IGNORE_ENV);
    *supervisor = (struct supervisor){ .base = must_have(event_base_new_with_config(config)) };
    event_config_free(config);
    supervisor->watcher = watcher_new(supervisor->base);
    supervisor->scheduler = scheduler_new(supervisor->base);
    TAILQ_INIT(&supervisor->drivers);
}

void supervisor_destroy(struct supervisor *supervisor)
{
    scheduler_free(supervisor->scheduler);
    watcher_free(supervisor->watcher);
    event_base_free(supervisor->base);
}

void supervisor_announce_change(const struct supervisor *supervisor)
{
    if (supervisor->on_change)
        supervisor->on_change(supervisor->arg);
}
