/* Which HTTP proxy, if any, a request goes through. libcurl is told the result, and never decides. */
#pragma once

#include "base/string_list.h"
#include "net/url.h"

/* Which hosts a NO_PROXY list exempts: all that Go's net/http would, and all that libcurl would. */

void no_proxy_add(struct strings *entries, const char *list);

/* `host` and `port` are as in a struct url. No name is looked up. */
bool no_proxy_matches(const struct strings *entries, const char *host, const char *port);

struct http_proxy {
    const char *variable; /* that named it; NULL for no proxy */
    char *text;           /* may hold a password */
    struct url hop;       /* only `host` and `port`; both NULL if the text is malformed */
};

/* It starts zeroed, which means that all goes direct. */
struct http_proxies {
    struct http_proxy http, https;
    struct http_proxy forced; /* for every URL, even on loopback or in NO_PROXY */
    struct strings no_proxy;
};

/* `forced` is the value of the setting `forced_by`, or NULL. */
void http_proxies_read(struct http_proxies *proxies, const char *forced_by, const char *forced);
void http_proxies_free(struct http_proxies *proxies);

/* NULL for a direct connection. NO_PROXY may also list the host by its `server_name`, if that is not NULL. */
const struct http_proxy *http_proxy_for(const struct http_proxies *proxies, const struct url *url,
                                        const char *server_name);

/* The value may lack a scheme. Sets only `host` and `port`. */
MUST_CHECK bool http_proxy_parse(const char *text, const char *http_port, struct url *hop);

#define HTTP_PROXY_FORM "write http://HOST:PORT without quotes, and with any password percent-encoded"
