#include "loop/epoll_pin.h"

#include <stdbool.h>

#include "base/memory.h"

struct epoll_pin {
    struct event *readable;
    bool used;
};

static void on_readable(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct epoll_pin *pin = arg;
    if (pin->used)
        event_del(pin->readable);
    pin->used = true;
}

struct epoll_pin *epoll_pin_new(struct event_base *base, int fd)
{
    struct epoll_pin *pin = memory_new(1, sizeof *pin);
    pin->readable = must_have(event_new(base, fd, EV_READ | EV_PERSIST, on_readable, pin));
    return pin;
}

void epoll_pin_free(struct epoll_pin *pin)
{
    event_free(pin->readable);
    memory_free(pin);
}

void epoll_pin_set(struct epoll_pin *pin)
{
    pin->used = false;
    event_add(pin->readable, NULL);
}
