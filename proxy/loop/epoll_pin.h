/* Keeps a socket in the kernel's epoll set. Both evhttp and libcurl lose and regain interest in a kept
 * connection with every request, and each change would be a system call. */
#pragma once

#include <event2/event.h>

struct anchor;

struct anchor *anchor_new(struct event_base *base, int fd);

/* Before the socket is closed, or libevent may miss the next one with its number. */
void anchor_free(struct anchor *anchor);

/* It holds for the one read that a message usually takes. Then it lets go, or input that nobody reads would
 * spin the loop. */
void anchor_set(struct anchor *anchor);
