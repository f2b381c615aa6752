#include "net/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/text.h"

static struct address ipv4(uint32_t host, in_port_t port)
{
    return (struct address){ .v4 = { .sin_family = AF_INET, .sin_port = port, .sin_addr = { htonl(host) } } };
}

static bool parse_host(char *host, in_port_t port, struct address *out)
{
    size_t length = strlen(host);
    if (length == 0 || host[0] == '[') {
        *out = (struct address){ .v6 = { .sin6_family = AF_INET6, .sin6_port = port } };
        if (length == 0 || host[length - 1] != ']')
            return length == 0;
        host[length - 1] = '\0';
        return inet_pton(AF_INET6, host + 1, &out->v6.sin6_addr) == 1;
    }
    *out = ipv4(INADDR_LOOPBACK, port);
    return strcasecmp(host, "localhost") == 0 || inet_pton(AF_INET, host, &out->v4.sin_addr) == 1;
}

bool address_parse(const char *text, struct address *out, struct error *error)
{
    const char *colon = strrchr(text, ':');
    const char *digits = colon ? colon + 1 : "";
    unsigned long port = strtoul(digits, NULL, 10);
    if (!*digits || digits[strspn(digits, "0123456789")] || port > UINT16_MAX)
        return fail(error, "it must end in a colon and a port up to 65535, as in :8080 or 127.0.0.1:8080");
    OWNED_STRING host = must_have(strndup(text, (size_t)(colon - text)));
    return parse_host(host, htons((uint16_t)port), out) ||
           fail(error,
                "the host must be an IP address or left out, as in 127.0.0.1:8080, [::1]:8080 or :8080");
}

void address_format_host(const struct address *address, char out[INET6_ADDRSTRLEN])
{
    const struct in6_addr *v6 = &address->v6.sin6_addr;
    if (address->any.sa_family == AF_INET)
        inet_ntop(AF_INET, &address->v4.sin_addr, out, INET6_ADDRSTRLEN);
    else if (IN6_IS_ADDR_V4MAPPED(v6))
        inet_ntop(AF_INET, &v6->s6_addr32[3], out, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, v6, out, INET6_ADDRSTRLEN);
}

in_port_t address_port(const struct address *address)
{
    return address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port;
}

struct address_text address_format(const struct address *address)
{
    char host[INET6_ADDRSTRLEN];
    address_format_host(address, host);
    struct address_text out;
    (void)snprintf(out.text, sizeof out.text, strchr(host, ':') ? "[%s]:%u" : "%s:%u", host,
                   ntohs(address_port(address)));
    return out;
}

bool address_is_loopback(const struct address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static bool is_dual_stack(const struct address *address)
{
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
}

struct address address_for_local_client(const struct address *address)
{
    if (is_dual_stack(address))
        return ipv4(INADDR_LOOPBACK, address->v6.sin6_port);
    if (address->any.sa_family == AF_INET && address->v4.sin_addr.s_addr == INADDR_ANY)
        return ipv4(INADDR_LOOPBACK, address->v4.sin_port);
    return *address;
}

static bool is_link_local(const struct address *address)
{
    return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

static bool is_covered(const struct address *wanted, const struct address *list, size_t count)
{
    for (const struct address *each = list; each < list + count; each++)
        if (address_port(each) == address_port(wanted) &&
            (is_dual_stack(each) ||
             (is_link_local(each) && each->v6.sin6_scope_id == wanted->v6.sin6_scope_id &&
              IN6_ARE_ADDR_EQUAL(&each->v6.sin6_addr, &wanted->v6.sin6_addr))))
            return true;
    return false;
}

bool address_add_link_local(struct address *list, size_t *count, size_t room, struct error *error)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0)
        return fail(error, "cannot list the network's addresses: %s; allow netlink sockets", strerror(errno));
    size_t given = *count;
    bool fits = true;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (!each->ifa_addr || each->ifa_addr->sa_family != AF_INET6)
            continue;
        struct address found = { .v6 = { .sin6_family = AF_INET6 } };
        memcpy(&found.v6, each->ifa_addr, sizeof found.v6);
        for (size_t i = 0; i < given && is_link_local(&found); i++) {
            found.v6.sin6_port = address_port(&list[i]);
            if (!is_covered(&found, list, *count) && (fits = *count < room))
                list[(*count)++] = found;
        }
    }
    freeifaddrs(all);
    return fits || fail(error, "that would make over %zu addresses; turn it off", room);
}

static bool set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

int address_listen(struct address *address, struct error *error)
{
    const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
    int fd = socket(address->any.sa_family, type, 0);
    if (fd < 0 && errno == EAFNOSUPPORT && is_dual_stack(address)) {
        *address = ipv4(INADDR_ANY, address->v6.sin6_port);
        fd = socket(AF_INET, type, 0);
    }
    bool v6 = address->any.sa_family == AF_INET6;
    socklen_t size = v6 ? sizeof address->v6 : sizeof address->v4;
    if (fd >= 0 && is_link_local(address)) /* in a new pod it is still tentative (RFC 4862 section 5.4) */
        set_option(fd, IPPROTO_IP, IP_FREEBIND, 1);
    /* Connections inherit TCP_NODELAY; without it a reply in two segments waits 40 ms. */
    if (fd >= 0 && set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
        (!v6 || set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0)) && bind(fd, &address->any, size) == 0 &&
        listen(fd, SOMAXCONN) == 0 && getsockname(fd, &address->any, &size) == 0)
        return fd;
    int cause = errno;
    error_set(error, "cannot listen on %s: %s; choose another address or port%s",
              address_format(address).text, strerror(cause),
              cause == EACCES ? ", or for one below 1024 lower the sysctl net.ipv4.ip_unprivileged_port_start"
                              : "");
    if (fd >= 0)
        close(fd);
    errno = cause;
    return -1;
}

int address_connect(const struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    socklen_t size = address->any.sa_family == AF_INET6 ? sizeof address->v6 : sizeof address->v4;
    if (fd < 0 || (set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
                   (connect(fd, &address->any, size) == 0 || errno == EINPROGRESS)))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

void socket_suit_streams(int fd)
{
    enum { QUIET_SECONDS = 30, PROBE_SECONDS = 10, PROBES = 6, UNSENT_BYTES = 128 * 1024 };
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, QUIET_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
    set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_BYTES); /* unlike SO_SNDBUF, it caps no window */
}
