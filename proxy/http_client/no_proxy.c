#include "http_client/no_proxy.h"

#include <stdlib.h>
#include <strings.h>

#include "net/url.h"

enum { IPV4_MAPPED_BITS = 96, IPV6_BITS = 128 };

/* No host has a quote, and one that an env file left must not send the first and last entries to the proxy.
 */
void no_proxy_add(struct strings *entries, const char *list)
{
    strings_add_split(entries, list, ", \t\r\n\"'");
}

static bool in_range(const struct in6_addr *address, const char *network_text, const char *bits_text)
{
    struct in6_addr network;
    if (!host_address(network_text, &network) || !*bits_text || bits_text[strspn(bits_text, "0123456789")])
        return false;
    long bits = strtol(bits_text, NULL, 10);
    long skipped = strchr(network_text, ':') ? 0 : IPV4_MAPPED_BITS;
    if (bits > IPV6_BITS - skipped || IN6_IS_ADDR_V4MAPPED(address) != IN6_IS_ADDR_V4MAPPED(&network))
        return false;
    for (long i = 0; i < skipped + bits; i++)
        if ((address->s6_addr[i / 8] ^ network.s6_addr[i / 8]) & (0x80 >> (i % 8)))
            return false;
    return true;
}

static size_t length_without_root(const char *name)
{
    size_t length = strlen(name);
    return length > 0 && name[length - 1] == '.' ? length - 1 : length;
}

/* ".example.com" covers example.com itself, as in libcurl. "*.example.com" does not, as in Go. */
static bool in_domain(const char *host, const char *domain)
{
    bool only_below = starts_with(domain, "*.");
    domain += only_below ? 2 : domain[0] == '.';
    size_t length = length_without_root(domain);
    size_t host_length = length_without_root(host);
    if (length == 0 || host_length < length || strncasecmp(host + host_length - length, domain, length) != 0)
        return false;
    return host_length == length ? !only_below : host[host_length - length - 1] == '.';
}

static bool entry_matches(const char *text, const char *host, const char *port)
{
    if (same_string(text, "*"))
        return true;
    struct in6_addr address;
    bool is_address = host_address(host, &address);
    OWNED_STRING entry = string_copy(text);
    char *slash = strchr(entry, '/');
    if (slash) {
        *slash = '\0';
        return is_address && in_range(&address, entry, slash + 1);
    }
    char *colon = strrchr(entry, ':');
    if (colon && (colon == strchr(entry, ':') || colon[-1] == ']')) { /* else it is within an IPv6 address */
        *colon = '\0';
        if (colon[1] && !same_string(colon + 1, port))
            return false;
    }
    struct in6_addr listed;
    return is_address ? host_address(entry, &listed) && IN6_ARE_ADDR_EQUAL(&address, &listed)
                      : in_domain(host, entry);
}

bool no_proxy_matches(const struct strings *entries, const char *host, const char *port)
{
    for (size_t i = 0; i < entries->count; i++)
        if (entry_matches(entries->items[i], host, port))
            return true;
    return false;
}
