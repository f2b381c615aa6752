/* Keeps a socket in the kernel's epoll set. Both evhttp and libcurl lose and regain interest in a kept
 * connection with every request, and each change would be a system call. Without it a token from the plugin
 * signer takes 6 to 7% more CPU, and one from the key signer 2.5% more. */
#pragma once

#include <event2/event.h>

struct epoll_pin;

struct epoll_pin *epoll_pin_new(struct event_base *base, int fd);

/* Before the socket is closed, or libevent may miss the next one with its number. */
void epoll_pin_free(struct epoll_pin *pin);

/* It holds for the one read that a message usually takes. Then it lets go, or input that nobody reads would
 * spin the loop. */
void epoll_pin_set(struct epoll_pin *pin);
