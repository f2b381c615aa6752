/* A blocking health-check client, for images without curl. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct probe_options {
    const char *url;
    bool wait;          /* ask again until the answer is 200 */
    int64_t timeout_ms; /* in all; 0 for no limit */
    bool own_listener;  /* our certificate names the Service, not loopback, and a probe sends no secret */
};

/* True if the URL answered 200. The answer goes to `out`, and while waiting so does each new one. */
bool probe_run(const struct probe_options *options, FILE *out);
