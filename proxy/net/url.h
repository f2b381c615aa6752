#pragma once

#include <netinet/in.h>

#include "base/error.h"

/* An absolute http or https URL. It starts zeroed. */
struct url {
    char *text;
    char *shown; /* without user, password and query: for logs and replies */
    char *host;  /* an IPv6 address keeps its brackets */
    char *port;
    bool https;
    bool loopback;
};

#define OWNED_URL CLEANUP(url_free) struct url

/* The error never repeats `text`, which may hold a password. */
MUST_CHECK bool url_parse(const char *text, struct url *out, struct error *error);
/* For one that a dependency names. Its length is bounded, since a fetch keeps several copies. */
MUST_CHECK bool url_parse_foreign(const char *text, struct url *out, struct error *error);
void url_free(struct url *url);

/* False for a name. Brackets are optional, and an IPv4 address is mapped into IPv6. */
MUST_CHECK bool host_address(const char *host, struct in6_addr *out);

/* False for an address, and for the names that libcurl takes for loopback (RFC 6761 section 6.3). */
bool host_needs_lookup(const char *host);

/* These return a new string. */
char *url_path(const char *text);                  /* of a bare URL, as written but for its final slashes */
const char *url_path_as_written(const char *text); /* with any final slash */

/* What follows `path` at the start of `target`; NULL if it is not there, or `target` is NULL. A byte outside
 * ASCII also matches its percent-encoding (RFC 3987 section 3.1), which curl writes in lower case. */
const char *url_path_skip(const char *target, const char *path);
char *url_with_host(const struct url *url, const char *host);
char *url_join(const char *base, const char *path); /* one slash between, and none doubled in `path` */

/* True for a path whose segments need no escaping and cannot climb: letters, digits and -_.@:+=~ only. */
bool is_plain_path(const char *path);
bool is_plain_name(const char *name); /* one such segment */

/* True for a URL without a user, a query or a fragment. */
bool url_is_bare(const char *text);
