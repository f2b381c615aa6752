/* The rules are those of pkg/probe/http in Kubernetes. */
#include "api/app_probes.h"

#include <strings.h>

#include "api/api.h"
#include "base/clock.h"
#include "base/log.h"
#include "http_client/fetch.h"

enum { MAX_REQUESTS = 10, MAX_BODY = 10 * 1024 };

struct asker {
    struct call call;
    SLIST_ENTRY(asker) link;
};

struct app_probe {
    struct app_probes *all;
    struct app_probe_options options;
    struct fetch *fetch; /* anyone may ask, so all who ask meanwhile share one run */
    SLIST_HEAD(, asker) askers;
    struct url redirected;
    unsigned requests;
    int64_t deadline;
    bool failed; /* the last time */
};

struct app_probes {
    struct fetcher *fetcher;
    char *pod_host;
    char *host;
    size_t count;
    struct app_probe items[];
};

static void reply(const struct call *call, bool passed)
{
    call_reply(call, passed ? 200 : 503, CONTENT_TEXT, passed ? "passed\n" : "failed\n");
}

static void answer_askers(struct app_probe *probe, bool passed)
{
    struct asker *asker = SLIST_FIRST(&probe->askers);
    SLIST_INIT(&probe->askers);
    for (struct asker *next; asker; asker = next) {
        next = SLIST_NEXT(asker, link);
        reply(&asker->call, passed);
        memory_free(asker);
    }
}

/* `cause` is NULL if it passed. Only the log is told. */
static void conclude(struct app_probe *probe, const char *cause)
{
    if (probe->failed != (cause != NULL))
        LOG(cause ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
            cause ? "the application fails a probe" : "the application passes a probe again",
            LOG_NUMBER("probe", probe - probe->all->items), LOG_STRING("error", cause));
    probe->failed = cause != NULL;
    answer_askers(probe, !cause);
}

static const char *unless_given(const struct strings *headers, const char *line)
{
    for (size_t i = 0; i < headers->count; i++)
        if (strncasecmp(headers->items[i], line, strcspn(line, ":") + 1) == 0)
            return NULL;
    return line;
}

static fetch_done on_reply;

static void send_request(struct app_probe *probe, const struct url *url)
{
    const struct app_probes *all = probe->all;
    const struct strings *given = &probe->options.headers;
    OWNED_STRING host =
        all->host ? string_join("Host: ", all->host) : string_format("Host: %s:%s", all->pod_host, url->port);
    struct fetch_request request = {
        .url = url,
        .headers = { unless_given(given, host), unless_given(given, "User-Agent: kube-probe/1"),
                     unless_given(given, "Connection: close") },
        .more_headers = given,
        .timeout_ms = probe->deadline - clock_monotonic_ms(),
        .extent = probe->options.only_connects ? FETCH_CONNECTION : FETCH_WHOLE_REPLY,
        .max_body = MAX_BODY,
        .urgent = true,
    };
    probe->requests++;
    probe->fetch = fetch_start(all->fetcher, &request, on_reply, probe);
}

/* A redirect to another host passes, and is not followed. */
static void follow(struct app_probe *probe, const char *location)
{
    OWNED_URL target = { 0 };
    struct error error;
    if (!url_parse_foreign(location, &target, &error) ||
        !(same_string(target.host, "localhost") || same_string(target.host, probe->all->pod_host))) {
        conclude(probe, NULL);
        return;
    }
    OWNED_STRING local = url_with_host(&target, "localhost");
    url_free(&probe->redirected);
    if (probe->requests == MAX_REQUESTS)
        conclude(probe, "it redirects too often");
    else if (!url_parse(local, &probe->redirected, &error))
        conclude(probe, error.text);
    else
        send_request(probe, &probe->redirected);
}

static void on_reply(struct fetch_result *result, void *arg)
{
    struct app_probe *probe = arg;
    probe->fetch = NULL;
    long status = result->status;
    if (status == 0 && result->too_large && result->body.length > 0)
        status = 200; /* any other status of a long reply is reported as it is */
    if (result->location && ((status >= 301 && status <= 303) || status == 307 || status == 308))
        follow(probe, result->location);
    else if (result->outcome == OUTCOME_OK || (status >= 200 && status < 400))
        conclude(probe, NULL);
    else
        conclude(probe, result->error.text);
}

static struct app_probe *find(const struct call *call)
{
    struct app_probes *all = call->api->app_probes;
    for (size_t i = 0; all && i < all->count; i++) {
        OWNED_STRING number = string_format("/%zu", i);
        if (request_path_is(call->request, PATH_APP_PROBES, number))
            return &all->items[i];
    }
    return NULL;
}

void serve_app_probe(const struct call *call)
{
    struct app_probe *probe = find(call);
    if (!probe) {
        call_reply_error(call, 404, "not_found", "APP_PROBES has no such entry; they count from 0");
        return;
    }
    /* A failure for want of room would let a crowd have the application restarted. */
    if (request_park_unauthenticated(call->request)) {
        struct asker *asker = memory_new(1, sizeof *asker);
        asker->call = *call;
        SLIST_INSERT_HEAD(&probe->askers, asker, link);
    } else {
        reply(call, probe->requests > 0 && !probe->failed);
    }
    if (probe->fetch)
        return;
    probe->requests = 0;
    probe->deadline = clock_monotonic_ms() + probe->options.timeout_ms;
    send_request(probe, &probe->options.url);
}

static void options_free(struct app_probe_options *options)
{
    url_free(&options->url);
    strings_free(&options->headers);
}

void app_probe_list_free(struct app_probe_list *list)
{
    while (list->count > 0)
        options_free(&list->items[--list->count]);
}

struct app_probes *app_probes_new(struct loop *loop, struct app_probe_list *list, const char *pod_host,
                                  const char *host)
{
    struct app_probes *all = memory_new(1, sizeof *all + list->count * sizeof *all->items);
    all->fetcher =
        must_have(fetcher_new(loop, &(struct fetcher_options){ .skip_verify = true }, &(struct error){ "" }));
    all->pod_host = string_copy(pod_host);
    all->host = string_copy(host);
    for (; all->count < list->count; all->count++)
        all->items[all->count] = (struct app_probe){ .all = all, .options = list->items[all->count] };
    list->count = 0;
    return all;
}

void app_probes_free(struct app_probes *probes)
{
    if (!probes)
        return;
    for (struct app_probe *probe = probes->items; probe < probes->items + probes->count; probe++) {
        fetch_cancel(probe->fetch);
        answer_askers(probe, false);
        url_free(&probe->redirected);
        options_free(&probe->options);
    }
    fetcher_free(probes->fetcher);
    memory_free(probes->pod_host);
    memory_free(probes->host);
    memory_free(probes);
}
