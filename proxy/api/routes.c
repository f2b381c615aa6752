#include "api/routes.h"

#include "api/discovery.h"
#include "api/health.h"
#include "api/metrics.h"
#include "base/clock.h"
#include "issuance/issuance.h"

#define PATH_OAUTH_METADATA "/.well-known/oauth-authorization-server"

enum placement {
    ON_MAIN,
    ON_BOTH,
    ON_PROBES, /* or on the main listener, if it is the only one */
};

struct route {
    const char *path;
    bool post; /* else GET and HEAD */
    enum placement placement;
    void (*serve)(const struct call *call);
    bool is_report;    /* its reply grows with the issuers or the keys, so it waits its turn for the CPU */
    bool under_issuer; /* it is also below the path of TOKEN_ISSUER */
};

static void serve_admin_keys(const struct call *call)
{
    issuance_start(call, &admin_keys_dialect);
}

static void serve_exchange(const struct call *call)
{
    issuance_start(call, &exchange_dialect);
}

static void serve_metrics(const struct call *call);

static const struct route routes[] = {
    { PATH_ADMIN_KEYS, true, ON_MAIN, serve_admin_keys, false, true },
    { PATH_EXCHANGE, true, ON_MAIN, serve_exchange, false, true },
    { "/.well-known/openid-configuration", false, ON_BOTH, serve_discovery, true, true },
    { PATH_OAUTH_METADATA, false, ON_BOTH, serve_discovery, true, true },
    { PATH_JWKS, false, ON_BOTH, serve_jwks, false, true },
    { "/livez", false, ON_BOTH, serve_liveness, false, false },
    { "/healthz", false, ON_BOTH, serve_liveness, false, false },
    { "/readyz", false, ON_BOTH, serve_readiness, false, false },
    { "/statusz", false, ON_PROBES, serve_status, true, false },
    { "/metrics", false, ON_PROBES, serve_metrics, true, false },
};

enum { NO_ROUTE = COUNT_OF(routes) };
_Static_assert(NO_ROUTE + 1 == ROUTE_SLOTS, "each route is counted, and so is the lack of one");

static void serve_metrics(const struct call *call)
{
    const char *names[ROUTE_SLOTS] = { [NO_ROUTE] = "other" };
    for (size_t i = 0; i < NO_ROUTE; i++)
        names[i] = routes[i].path;
    OWNED_TEXT body = { 0 };
    exposition_write(call->api, names, &body);
    call_reply(call, 200, "text/plain; version=0.0.4; charset=utf-8", body.data);
}

struct report {
    struct call call;
    struct job job;
    int64_t deadline;
};

static void refuse_for_now(const struct call *call)
{
    request_add_reply_header(call->request, "Retry-After", "1");
    call_reply_error(call, 503, "not_ready",
                     call->api->closed ? "the proxy is stopping; try again"
                                       : "the proxy has more requests than it can serve; try again");
}

static void serve_report(void *arg)
{
    struct report *report = arg;
    if (report->call.api->closed || clock_monotonic_ms() > report->deadline)
        refuse_for_now(&report->call);
    else
        routes[report->call.route].serve(&report->call);
    memory_free(report);
}

static void schedule_report(const struct call *call)
{
    struct report *report = memory_new(1, sizeof *report);
    *report =
        (struct report){ *call, { .run = serve_report, .arg = report }, clock_monotonic_ms() + MAX_QUEUE_MS };
    if (!call_schedule(call, LANE_REPORTS, &report->job)) {
        refuse_for_now(call);
        memory_free(report);
    }
}

static bool is_served(const struct route *route, const struct api *api, bool on_probe_listener)
{
    if (on_probe_listener)
        return route->placement != ON_MAIN;
    return route->placement != ON_PROBES || !api->servers[1];
}

static bool has_path(const struct route *route, const struct request *request, const char *issuer_path)
{
    return request_path_is(request, "", route->path) ||
           (route->under_issuer && request_path_is(request, issuer_path, route->path)) ||
           /* RFC 8414 section 3.1 */
           (same_string(route->path, PATH_OAUTH_METADATA) &&
            request_path_is(request, route->path, issuer_path));
}

static void handle(struct request *request, struct api *api, bool on_probe_listener)
{
    struct call call = { .api = api, .request = request, .on_probe_listener = on_probe_listener };
    while (call.route < NO_ROUTE && !(has_path(&routes[call.route], request, api->issuer_path) &&
                                      is_served(&routes[call.route], api, on_probe_listener)))
        call.route++;
    if (call.route == NO_ROUTE) {
        call_reply_error(&call, 404, "not_found",
                         "this listener has no such route; check the path and the port");
        return;
    }
    const struct route *route = &routes[call.route];
    if (api->closed) {
        refuse_for_now(&call);
    } else if (route->post ? request_is_post(request) : request_is_get(request)) {
        (route->is_report ? schedule_report : route->serve)(&call);
    } else {
        request_add_reply_header(request, "Allow", route->post ? "POST" : "GET, HEAD");
        call_reply_error(&call, 405, "method_not_allowed", route->post ? "use POST" : "use GET");
    }
}

void routes_handle_main(struct request *request, void *api)
{
    handle(request, api, false);
}

void routes_handle_probes(struct request *request, void *api)
{
    handle(request, api, true);
}
