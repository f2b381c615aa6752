#include "loop/epoll_pin.h"

#include <stdbool.h>

#include "base/memory.h"

struct anchor {
    struct event *readable;
    bool used;
};

static void on_readable(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct anchor *anchor = arg;
    if (anchor->used)
        event_del(anchor->readable);
    anchor->used = true;
}

struct anchor *anchor_new(struct event_base *base, int fd)
{
    struct anchor *anchor = memory_new(1, sizeof *anchor);
    anchor->readable = must_have(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, anchor));
    return anchor;
}

void anchor_free(struct anchor *anchor)
{
    event_free(anchor->readable);
    memory_free(anchor);
}

void anchor_set(struct anchor *anchor)
{
    anchor->used = false;
    event_add(anchor->readable, NULL);
}
