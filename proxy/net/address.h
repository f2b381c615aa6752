/* Where to listen or connect. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/error.h"

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
};

struct address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

/* ":8080" (IPv4 and IPv6), "127.0.0.1:8080", "[::1]:8080" or "localhost:8080". No other name is looked up,
 * since who may ask depends on the address. */
MUST_CHECK bool address_parse(const char *text, struct address *out, struct error *error);
struct address_text address_format(const struct address *address);
void address_format_host(const struct address *address, char out[INET6_ADDRSTRLEN]); /* IPv4 never as IPv6 */
in_port_t address_port(const struct address *address);                               /* in network order */
bool address_is_loopback(const struct address *address);

/* Where a client on this machine reaches a listener on `address`. */
struct address address_for_local_client(const struct address *address);

/* Adds this machine's link-local IPv6 addresses to the `*count` in `list`, with each port that it has. */
MUST_CHECK bool address_add_link_local(struct address *list, size_t *count, size_t room, struct error *error);

/* Returns a listening socket and sets `address` to what it is bound to, or -1 with `errno` set. */
int address_listen(struct address *address, struct error *error);

/* Returns a socket that becomes writable once the attempt is over, or -1 with `errno` set. */
int address_connect(const struct address *address);

/* For connections that may be quiet for hours or carry gigabytes: a peer that vanishes is noticed, and the
 * kernel keeps little for one that does not read. */
void socket_suit_streams(int fd);
