/* The table of routes, and a request's way to one. */
#include "api/api.h"
#include "base/clock.h"
#include "net/url.h"
#include "sources/views.h"

#define PATH_OAUTH_METADATA "/.well-known/oauth-authorization-server"

enum trait {
    TOKENS = 1 << 0,        /* it goes through issuance, and is never on the probe listener */
    PRIVATE = 1 << 1,       /* only on the probe listener, if there is one */
    COSTLY = 1 << 2,        /* its work grows with the issuers, the keys or the body, so it waits its turn */
    UNDER_ISSUER = 1 << 3,  /* it is also below the path of TOKEN_ISSUER */
    BEFORE_ISSUER = 1 << 4, /* and with that path after its own (RFC 8414 section 3.1) */
    SUBTREE = 1 << 5,       /* it is all that lies below its path, by any method */
    POST = 1 << 6,          /* else it takes GET and HEAD */
    RATIONED = 1 << 7,      /* strangers reach it in numbers, so only so many refusals are logged */
    SERVICES_TOO = 1 << 8,  /* the issuer of service tokens has it as well */
    PER_SERVICE = 1 << 9,   /* its path has a service's name in place of NAMESPACE/NAME */
    WEBHOOK = 1 << 10,      /* only on the secure listener, and only if we inject */
};

static const struct route {
    const char *path;
    route_handler *serve;
    unsigned traits;
} routes[] = {
    { PATH_ADMIN_KEYS, serve_admin_keys, TOKENS | POST | UNDER_ISSUER },
    { PATH_EXCHANGE, serve_token_endpoint, TOKENS | POST | UNDER_ISSUER },
    { "/token", serve_token_endpoint, TOKENS | POST | UNDER_ISSUER }, /* some clients fix this path */
    { "/.well-known/openid-configuration", serve_discovery,
      COSTLY | UNDER_ISSUER | BEFORE_ISSUER | SERVICES_TOO },
    { PATH_OAUTH_METADATA, serve_discovery, COSTLY | UNDER_ISSUER | BEFORE_ISSUER | SERVICES_TOO },
    { PATH_JWKS, serve_jwks, UNDER_ISSUER | SERVICES_TOO },
    { "/livez", serve_liveness, 0 },
    { "/healthz", serve_liveness, 0 },
    { "/readyz", serve_readiness, 0 },
    { "/statusz", serve_status, PRIVATE | COSTLY },
    { "/metrics", serve_metrics, PRIVATE | COSTLY },
    { PATH_APP_PROBES, serve_app_probe, PRIVATE | SUBTREE },
    { "/drain", serve_drain, PRIVATE },
    { GATE_PATH, serve_gate, TOKENS | SUBTREE | RATIONED },
    { SERVICES_PATH "/NAMESPACE/NAME/view", serve_view, TOKENS | PER_SERVICE | RATIONED },
    { SERVICES_PATH "/NAMESPACE/NAME/certificate", serve_certificate,
      TOKENS | POST | PER_SERVICE | RATIONED },
    { "/ca.pem", serve_ca, UNDER_ISSUER },
    { PATH_INJECT, serve_injection, POST | WEBHOOK | COSTLY },
    { PATH_INTROSPECT, serve_introspection, TOKENS | POST | UNDER_ISSUER | RATIONED },
};

enum { NO_ROUTE = COUNT_OF(routes) };

static void refuse_for_now(const struct call *call)
{
    request_add_reply_header(call->request, "Retry-After", "1");
    call_reply_error(call, 503, "not_ready",
                     call->api->issuance->closed
                         ? "the proxy is stopping; try again"
                         : "the proxy has more requests than it can serve; try again");
}

struct costly_call {
    struct call call;
    struct job job;
    int64_t deadline;
};

static void serve_costly(void *arg)
{
    struct costly_call *costly = arg;
    if (costly->call.api->issuance->closed || clock_monotonic_ms() > costly->deadline)
        refuse_for_now(&costly->call);
    else
        routes[costly->call.route].serve(&costly->call);
    memory_free(costly);
}

static void schedule_costly(const struct call *call)
{
    struct scheduler *scheduler = call->api->issuance->loop->scheduler;
    enum lane lane = routes[call->route].traits & WEBHOOK ? LANE_REVIEWS : LANE_REPORTS;
    if (!scheduler_has_time(scheduler, lane) && !request_may_wait(call->request)) {
        refuse_for_now(call);
        return;
    }
    struct costly_call *costly = memory_new(1, sizeof *costly);
    *costly = (struct costly_call){ *call,
                                    { .run = serve_costly, .arg = costly },
                                    clock_monotonic_ms() + MAX_QUEUE_MS };
    scheduler_submit(scheduler, lane, &costly->job);
}

static bool leads_to_with(const struct call *call, const struct route *route, const char *issuer_path)
{
    return (route->traits & UNDER_ISSUER && request_path_is(call->request, issuer_path, route->path)) ||
           (route->traits & BEFORE_ISSUER && request_path_is(call->request, route->path, issuer_path));
}

static bool serves_webhook(const struct api *api, const struct server *server)
{
    return api->inject_image && server == api->servers[LISTENER_SECURE];
}

static size_t large_body_limit(const struct request *request, const struct server *server, void *arg)
{
    bool is_review =
        serves_webhook(arg, server) && request_is_post(request) && request_path_is(request, "", PATH_INJECT);
    return is_review ? MAX_REVIEW_BYTES : 0;
}

/* It notes in the call whether the way led by the issuer of service tokens. */
static bool leads_to(struct call *call, const struct route *route)
{
    if (call->on_probe_listener ? route->traits & TOKENS
                                : route->traits & PRIVATE && call->api->servers[LISTENER_PROBE])
        return false;
    if (route->traits & WEBHOOK && !serves_webhook(call->api, call->server))
        return false;
    if (route->traits & SUBTREE) {
        const char *rest = request_path_after(call->request, route->path);
        return rest && *rest == '/';
    }
    if (route->traits & PER_SERVICE)
        return call_is_to_service(call, strrchr(route->path, '/'));
    /* Many clients do not drop an issuer's final slash before they append. */
    if (request_path_is(call->request, "", route->path) ||
        leads_to_with(call, route, call->api->issuer_path) ||
        leads_to_with(call, route, url_path_as_written(call->api->issuance->defaults.issuer)))
        return true;
    const struct trust *trust = call->api->issuance->trust;
    call->for_services =
        route->traits & SERVICES_TOO && (trust_has_services(trust) || trust_is_awaited(trust)) &&
        (leads_to_with(call, route, SERVICES_PATH) || leads_to_with(call, route, call->api->services_path));
    return call->for_services;
}

static void handle(struct request *request, const struct server *server, void *arg)
{
    struct api *api = arg;
    struct call call = { .api = api,
                         .request = request,
                         .server = server,
                         .on_probe_listener = server == api->servers[LISTENER_PROBE] };
    while (call.route < NO_ROUTE && !leads_to(&call, &routes[call.route]))
        call.route++;
    if (call.route == NO_ROUTE) {
        call_reply_error(&call, 404, "not_found",
                         "this listener has no such route; check the path and the port");
        return;
    }
    const struct route *route = &routes[call.route];
    bool post = route->traits & POST;
    if (api->issuance->closed) {
        refuse_for_now(&call);
    } else if (trust_is_awaited(api->issuance->trust) && (route->traits & TOKENS || call.for_services)) {
        request_add_reply_header(request, "Retry-After", "1");
        call_reply_error(&call, 503, "not_ready", TRUST_IS_AWAITED);
    } else if (route->traits & SUBTREE) {
        route->serve(&call);
    } else if (post ? request_is_post(request) : request_is_get(request)) {
        (route->traits & COSTLY ? schedule_costly : route->serve)(&call);
    } else {
        request_add_reply_header(request, "Allow", post ? "POST" : "GET, HEAD");
        call_reply_error(&call, 405, "method_not_allowed", post ? "use POST" : "use GET");
    }
}

void api_open(struct api *api)
{
    api->handler = (struct request_handler){ handle, api, large_body_limit };
    api->issuer_path = url_path(api->issuance->defaults.issuer);
    api->services_path = string_join(api->issuer_path, SERVICES_PATH);
    api->route_count = NO_ROUTE + 1;
    api->counts = memory_new(api->route_count, sizeof *api->counts);
    for (size_t i = 0; i < api->route_count; i++) {
        api->counts[i].issuance.name = i < NO_ROUTE ? routes[i].path : "other";
        api->counts[i].issuance.is_public = i < NO_ROUTE && routes[i].traits & RATIONED;
        if (i < NO_ROUTE && routes[i].traits & TOKENS)
            issuance_add_route(api->issuance, &api->counts[i].issuance);
    }
}

void api_close(struct api *api)
{
    gates_free(api->gates);
    views_free(api->views);
    memory_free(api->issuer_path);
    memory_free(api->services_path);
    if (api->jwks)
        evbuffer_free(api->jwks);
    STAILQ_INIT(&api->issuance->routes);
    memory_free(api->counts);
    *api = (struct api){ 0 };
}
