/* Asks our own issuer now and then whether a token is still good (RFC 7662). */
#pragma once

#include "http_client/fetch.h"

/* All is borrowed, and must last. */
struct introspection_options {
    struct fetcher *fetcher;
    const struct url *url;
    int64_t interval_ms;
    void (*on_inactive)(void *arg); /* only for a plain "active": false; the checks of that token end */
    void *arg;
};

struct introspection;

struct introspection *introspection_new(struct loop *loop, const struct introspection_options *options);
void introspection_follow(struct introspection *self, const char *token); /* instead of the last one */
void introspection_free(struct introspection *self);                      /* takes NULL */
