/* The kubelet probes a pod's address, where the guard listens. So the application's probes are moved to us,
 * and we repeat each against loopback. */
#pragma once

#include "base/string_list.h"
#include "loop/loop.h"
#include "net/url.h"

enum { MAX_APP_PROBES = 32 };

struct app_probe_options {
    struct url url; /* on localhost, which means either loopback address */
    bool only_connects;
    struct strings headers; /* lines, as libcurl takes them */
    int64_t timeout_ms;
};

/* It starts zeroed. */
struct app_probe_list {
    struct app_probe_options items[MAX_APP_PROBES];
    size_t count;
};

#define OWNED_APP_PROBE_LIST CLEANUP(app_probe_list_free) struct app_probe_list

void app_probe_list_free(struct app_probe_list *list);

/* It empties `list`. `pod_host` is the host that the kubelet would have asked, as in a URL. `host` replaces
 * the default Host header, and may be NULL. */
struct app_probes *app_probes_new(struct loop *loop, struct app_probe_list *list, const char *pod_host,
                                  const char *host);
void app_probes_free(struct app_probes *probes); /* answers those who wait; takes NULL */
