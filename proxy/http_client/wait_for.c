#include "http_client/wait_for.h"

#include <stdlib.h>
#include <strings.h>

enum { MAX_SERVICES = 32, TIMEOUT_MS = 5000 };

#define SEPARATORS ", \t\r\n"
#define TCP "tcp://"

struct service_wait {
    struct fetcher *fetcher;
    struct url url;
    enum fetch_extent extent;
    struct fetch *fetch;
    struct dependency *dependency;
};

struct wait_for {
    struct fetcher *fetcher;
    size_t count;
    struct service_wait services[];
};

static bool parse_entry(const char *entry, struct service_wait *out, struct error *error)
{
    out->extent = FETCH_HEAD_ONLY;
    if (strncasecmp(entry, "http", strlen("http")) == 0)
        return url_parse(entry, &out->url, error);
    if (strncasecmp(entry, TCP, strlen(TCP)) != 0)
        return fail(error, "it must start with http://, https:// or tcp://");
    const char *address = entry + strlen(TCP);
    const char *colon = strrchr(address, ':');
    const char *end = colon ? colon + 1 + strspn(colon + 1, "0123456789") : NULL;
    OWNED_STRING as_http = string_join("http://", address);
    if (!colon || strtol(colon + 1, NULL, 10) < 1 || (*end && !same_string(end, "/")) ||
        strcspn(address, "/?#@") < (size_t)(end - address))
        return fail(error, "write it as tcp://HOST:PORT");
    if (!url_parse(as_http, &out->url, error))
        return false;
    out->extent = FETCH_CONNECTION;
    memory_free(out->url.shown);
    out->url.shown = string_format(TCP "%s:%s", out->url.host, out->url.port);
    return true;
}

bool wait_for_check(const char *list, struct error *error)
{
    OWNED_STRINGS entries = { 0 };
    strings_add_split(&entries, list, SEPARATORS);
    for (size_t i = 0; i < entries.count; i++) {
        struct service_wait service = { 0 };
        if (!parse_entry(entries.items[i], &service, error))
            return fail(error, "entry %zu: %s", i + 1, error->text);
        url_free(&service.url);
    }
    return (entries.count > 0 && entries.count <= MAX_SERVICES) ||
           fail(error, "it must list 1 to %d URLs", MAX_SERVICES);
}

static void on_answer(struct fetch_result *result, void *arg)
{
    struct service_wait *service = arg;
    service->fetch = NULL;
    /* A service that is starting may say anything. */
    enum outcome outcome = result->status == 0         ? result->outcome
                           : result->status / 100 == 2 ? OUTCOME_OK
                                                       : OUTCOME_TRANSIENT;
    if (result->status != 0)
        error_set(&result->error, "%s answered HTTP %ld%s; a 2xx is awaited", service->url.shown,
                  result->status, result->route);
    dependency_finish(service->dependency,
                      &(struct attempt_result){ .outcome = outcome,
                                                .error = result->error.text,
                                                .retry_after_ms = result->retry_after_ms });
}

static void attempt(void *arg)
{
    struct service_wait *service = arg;
    struct fetch_request request = { .url = &service->url,
                                     .timeout_ms = TIMEOUT_MS,
                                     .extent = service->extent };
    service->fetch = fetch_start(service->fetcher, &request, on_answer, service);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)arg, (void)notes;
    text_add(found, "it answers");
}

struct wait_for *wait_for_new(struct loop *loop, const char *list, struct backoff backoff)
{
    OWNED_STRINGS entries = { 0 };
    strings_add_split(&entries, list, SEPARATORS);
    struct error unused;
    struct wait_for *self = memory_new(1, sizeof *self + entries.count * sizeof *self->services);
    self->fetcher =
        must_have(fetcher_new(loop, &(struct fetcher_options){ .ca_setting = "SSL_CERT_FILE" }, &unused));
    OWNED_STRINGS names = { 0 };
    for (size_t i = 0; i < entries.count; i++) {
        struct service_wait *service = &self->services[self->count];
        if (!parse_entry(entries.items[i], service, &unused))
            continue;
        self->count++;
        /* Two may differ only in a query, which is not shown. */
        const char *shown = service->url.shown;
        strings_take(&names, strings_contain(&names, shown) ? string_format("%s (%zu)", shown, i + 1)
                                                            : string_copy(shown));
        service->fetcher = self->fetcher;
        service->dependency =
            dependency_new(loop, &(struct dependency_options){ .kind = KIND_SERVICE,
                                                               .name = names.items[names.count - 1],
                                                               .gates_readiness = true,
                                                               .policy = policy_for_lease(backoff),
                                                               .attempt = attempt,
                                                               .describe = describe,
                                                               .arg = service });
    }
    return self;
}

void wait_for_free(struct wait_for *self)
{
    if (!self)
        return;
    for (struct service_wait *service = self->services; service < self->services + self->count; service++) {
        dependency_free(service->dependency);
        fetch_cancel(service->fetch);
        url_free(&service->url);
    }
    fetcher_free(self->fetcher);
    memory_free(self);
}
