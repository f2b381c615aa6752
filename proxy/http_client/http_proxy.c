#include "http_client/http_proxy.h"

#include <curl/curl.h>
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

/* -1 unless it is all digits. */
static long number_of(const char *text)
{
    return *text && !text[strspn(text, "0123456789")] ? strtol(text, NULL, 10) : -1;
}

static bool in_range(const struct in6_addr *address, const char *network_text, const char *bits_text)
{
    struct in6_addr network;
    long bits = number_of(bits_text);
    if (!host_address(network_text, &network) || bits < 0)
        return false;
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
        if (colon[1] && number_of(colon + 1) != number_of(port))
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

#define SOCKS_PORT "1080"

static const char *default_port(const char *scheme, const char *http_port)
{
    static const char *const socks[] = { "socks", "socks4", "socks4a", "socks5", "socks5h" };
    for (size_t i = 0; i < COUNT_OF(socks); i++)
        if (strcasecmp(scheme, socks[i]) == 0)
            return SOCKS_PORT;
    return strcasecmp(scheme, "http") == 0 ? http_port : strcasecmp(scheme, "https") == 0 ? "443" : NULL;
}

bool http_proxy_parse(const char *text, const char *http_port, struct url *hop)
{
    OWNED_STRING whole = string_join(strstr(text, "://") ? "" : "http://", text);
    CURLU *parsed = must_have(curl_url());
    char *scheme = NULL;
    char *host = NULL;
    char *port = NULL;
    bool ok = !is_quoted(text) &&
              curl_url_set(parsed, CURLUPART_URL, whole, CURLU_NON_SUPPORT_SCHEME) == CURLUE_OK &&
              curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
              default_port(scheme, http_port) && curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK;
    if (ok) {
        curl_url_get(parsed, CURLUPART_PORT, &port, 0);
        *hop = (struct url){ .host = string_copy(host),
                             .port = string_copy(port ? port : default_port(scheme, http_port)) };
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return ok;
}

/* Unless `proxy` is set already, or `value` is blank. */
static void take(struct http_proxy *proxy, const char *variable, const char *value, const char *http_port)
{
    OWNED_TEXT text = { 0 };
    text_add(&text, value ? value : "");
    text_trim(&text);
    if (proxy->variable || text.length == 0)
        return;
    *proxy = (struct http_proxy){ .variable = variable, .text = string_copy(text.data) };
    if (!http_proxy_parse(proxy->text, http_port, &proxy->hop))
        proxy->hop = (struct url){ 0 };
}

/* Go's names in Go's order and with its default port; then curl's, with curl's. */
static void take_first(struct http_proxy *proxy, const char *upper, const char *lower)
{
    take(proxy, upper, getenv(upper), "80");
    take(proxy, lower, getenv(lower), "80");
    take(proxy, "all_proxy", getenv("all_proxy"), SOCKS_PORT);
    take(proxy, "ALL_PROXY", getenv("ALL_PROXY"), SOCKS_PORT);
}

void http_proxies_read(struct http_proxies *proxies, const char *forced_by, const char *forced)
{
    take(&proxies->forced, forced_by, forced, "80");
    take_first(&proxies->http, "HTTP_PROXY", "http_proxy");
    take_first(&proxies->https, "HTTPS_PROXY", "https_proxy");
    /* Go prefers one and curl the other. A host that either names was not meant for the proxy. */
    const char *const lists[] = { getenv("NO_PROXY"), getenv("no_proxy") };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (lists[i])
            no_proxy_add(&proxies->no_proxy, lists[i]);
}

void http_proxies_free(struct http_proxies *proxies)
{
    struct http_proxy *all[] = { &proxies->http, &proxies->https, &proxies->forced };
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        memory_free(all[i]->text);
        url_free(&all[i]->hop);
    }
    strings_free(&proxies->no_proxy);
}

const struct http_proxy *http_proxy_for(const struct http_proxies *proxies, const struct url *url,
                                        const char *server_name)
{
    if (proxies->forced.variable)
        return &proxies->forced;
    const struct http_proxy *proxy = url->https ? &proxies->https : &proxies->http;
    bool direct = !proxy->variable || url->loopback ||
                  no_proxy_matches(&proxies->no_proxy, url->host, url->port) ||
                  (url->https && server_name && no_proxy_matches(&proxies->no_proxy, server_name, url->port));
    return direct ? NULL : proxy;
}
