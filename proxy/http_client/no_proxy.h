/* Which hosts a NO_PROXY list exempts: all that Go's net/http would, and all that libcurl would. */
#pragma once

#include "base/string_list.h"

void no_proxy_add(struct strings *entries, const char *list);

/* `host` and `port` are as in a struct url. No name is looked up. */
bool no_proxy_matches(const struct strings *entries, const char *host, const char *port);
