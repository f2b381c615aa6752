#include "sign/oauth_introspection.h"

#include <event2/http.h>

#include "base/log.h"

enum { CHECK_TIMEOUT_MS = 10000 };

struct introspection {
    struct introspection_options options;
    struct event *timer;
    struct fetch *fetch;
    struct text body; /* holds the token */
};

static void schedule(struct introspection *self)
{
    timer_start(self->timer, with_jitter(self->options.interval_ms));
}

/* The reply is never quoted, since it may repeat the token. */
static void on_reply(struct fetch_result *result, void *arg)
{
    struct introspection *self = arg;
    self->fetch = NULL;
    OWNED_JSON reply = result->status == 200 ? fetch_result_json(result) : NULL;
    json_object *active = json_member(reply, "active");
    if (!json_object_is_type(active, json_type_boolean)) {
        LOG(LOG_LEVEL_DEBUG, "cannot check a held token", LOG_NUMBER("status", result->status));
    } else if (!json_is_true(active)) {
        text_free(&self->body);
        self->options.on_inactive(self->options.arg);
        return;
    }
    schedule(self);
}

static void on_due(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct introspection *self = arg;
    struct fetch_request request = { .url = self->options.url,
                                     .body = self->body.data,
                                     .headers = { "Accept: application/json" },
                                     .timeout_ms = CHECK_TIMEOUT_MS };
    self->fetch = fetch_start(self->options.fetcher, &request, on_reply, self);
}

struct introspection *introspection_new(struct loop *loop, const struct introspection_options *options)
{
    struct introspection *self = memory_new(1, sizeof *self);
    self->options = *options;
    self->timer = must_have(evtimer_new(loop->base, on_due, self));
    return self;
}

void introspection_follow(struct introspection *self, const char *token)
{
    fetch_cancel(self->fetch);
    self->fetch = NULL;
    text_free(&self->body);
    OWNED_STRING encoded = must_have(evhttp_uriencode(token, -1, 1));
    text_add_format(&self->body, "token=%s", encoded);
    schedule(self);
}

void introspection_free(struct introspection *self)
{
    if (!self)
        return;
    fetch_cancel(self->fetch);
    event_free(self->timer);
    text_free(&self->body);
    memory_free(self);
}
