#include "http_client/http_proxy.h"

#include <stdlib.h>
#include <strings.h>

#include "http_client/no_proxy.h"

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

void http_proxies_read(struct http_proxies *proxies, const char *forced)
{
    take(&proxies->forced, "VAULT_PROXY_ADDR", forced, "80");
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
