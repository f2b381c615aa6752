/* GET /metrics. No label's value comes from a request. */
#include "api/api.h"
#include "base/clock.h"
#include "base/log_queue.h"
#include "loop/health.h"

#define DEPENDENCY_LABELS(dependency) \
    "kind", dependency_traits[(dependency)->kind].name, "name", (dependency)->name

static void write_dependencies(const struct issuance *issuance, struct text *out)
{
    const struct dependency *dependency;
    struct metric metric =
        metric_begin(out, "dependency_ready", "gauge", "1 while the dependency can be used.");
    TAILQ_FOREACH(dependency, &issuance->loop->dependencies, link)
        metric_sample(&metric, LABELS(DEPENDENCY_LABELS(dependency)), dependency_usable(dependency));

    metric =
        metric_begin(out, "dependency_stale", "gauge", "1 while a dependency that once worked is failing.");
    TAILQ_FOREACH(dependency, &issuance->loop->dependencies, link)
        metric_sample(&metric, LABELS(DEPENDENCY_LABELS(dependency)),
                      machine_state(&dependency->machine) == DEPENDENCY_STALE);

    metric = metric_begin(out, "dependency_attempts_total", "counter", "Attempts to reach a dependency.");
    TAILQ_FOREACH(dependency, &issuance->loop->dependencies, link) {
        for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            metric_sample(&metric, LABELS(DEPENDENCY_LABELS(dependency), "outcome", outcome_name(outcome)),
                          dependency->outcomes[outcome]);
    }

    metric = metric_begin(out, "dependency_attempt_duration_seconds", "histogram", "How long attempts took.");
    TAILQ_FOREACH(dependency, &issuance->loop->dependencies, link)
        metric_histogram(&metric, LABELS(DEPENDENCY_LABELS(dependency)), &dependency->durations);

    metric = metric_begin(out, "issuer_keys", "gauge", "Usable keys in hand for a trusted issuer.");
    for (size_t i = 0;
         issuance->trust && issuance->trust->policy && i < issuance->trust->policy->issuer_count; i++) {
        const struct trusted_issuer *entry = &issuance->trust->policy->issuers[i];
        const struct jwks *keys = issuer_keys(trust_running_issuer(issuance->trust, entry));
        metric_sample(&metric, LABELS("issuer", entry->source.url), keys ? keys->count : 0);
    }
}

static bool holds_a_credential(const struct issuance *issuance, const struct dependency *dependency)
{
    return dependency->machine.valid_ms > 0 && dependency->kind != KIND_GUARD &&
           !(issuance->signer->type->keys_expire && dependency == issuance->signer->dependency);
}

static void write_expiries(const struct issuance *issuance, struct text *out)
{
    const struct loop *loop = issuance->loop;
    const struct dependency *each;
    int64_t to_unix_ms = clock_unix_ms() - clock_monotonic_ms();
    struct metric metric =
        metric_begin(out, "dependency_expiry_timestamp_seconds", "gauge",
                     "When a token file, a certificate, or a token that the signer keeps, expires.");
    TAILQ_FOREACH(each, &loop->dependencies, link)
        if (holds_a_credential(issuance, each))
            metric_sample(&metric, LABELS(DEPENDENCY_LABELS(each)),
                          (uint64_t)(each->machine.valid_until + to_unix_ms + 500) / 1000);

    metric = metric_begin(out, "dependency_lifetime_seconds", "gauge",
                          "How long that had to live when it was last renewed.");
    TAILQ_FOREACH(each, &loop->dependencies, link)
        if (holds_a_credential(issuance, each))
            metric_sample(&metric, LABELS(DEPENDENCY_LABELS(each)),
                          (uint64_t)(each->machine.valid_ms + 500) / 1000);
}

static void write_requests(const struct api *api, struct text *out)
{
    struct metric metric = metric_begin(out, "requests_total", "counter", "Requests answered.");
    for (const struct route_counts *route = api->counts; route < api->counts + api->route_count; route++) {
        for (size_t slot = 0; slot < STATUS_SLOTS; slot++) {
            OWNED_STRING code = string_format("%d", counted_statuses[slot]);
            if (route->replies[slot] > 0)
                metric_sample(&metric, LABELS("route", route->issuance.name, "code", code),
                              route->replies[slot]);
        }
    }
}

static void write_tokens(const struct issuance *issuance, struct text *out)
{
    const struct issuance_route *route;
    struct metric metric = metric_begin(out, "tokens_issued_total", "counter", "Tokens issued.");
    STAILQ_FOREACH(route, &issuance->routes, link)
        metric_sample(&metric, LABELS("route", route->name), route->issued);

    metric = metric_begin(out, "refusals_total", "counter", "Requests for a token that were refused.");
    STAILQ_FOREACH(route, &issuance->routes, link)
        for (size_t reason = 0; reason < REFUSAL_COUNT; reason++)
            metric_sample(&metric, LABELS("route", route->name, "reason", refusal_names[reason]),
                          route->refused[reason]);

    metric =
        metric_begin(out, "request_duration_seconds", "histogram", "How long requests for a token took.");
    STAILQ_FOREACH(route, &issuance->routes, link)
        metric_histogram(&metric, LABELS("route", route->name), &route->durations);

    metric =
        metric_begin(out, "sign_duration_seconds", "histogram", "How long the signer took, failures too.");
    metric_histogram(&metric, LABELS("signer", issuance->signer->type->name), &issuance->sign_durations);
}

static void write_certificates(const struct issuance *issuance, struct text *out)
{
    struct metric metric =
        metric_begin(out, "certificates_issued_total", "counter", "Certificates issued to guards.");
    metric_sample(&metric, NULL, issuance->certificates_issued);
    ca_write_metrics(issuance->ca, out);
}

struct listener_totals {
    uint64_t open;
    uint64_t dropped[DROP_REASON_COUNT];
};

/* Listeners of one name count as one. False for all of them but the first. */
static bool add_up(const struct server *first, struct listener_totals *totals)
{
    *totals = (struct listener_totals){ 0 };
    bool reached = false;
    const struct server *each;
    LIST_FOREACH(each, &first->connections->servers, link) {
        reached = reached || each == first;
        if (!same_string(each->options.name, first->options.name))
            continue;
        if (!reached)
            return false;
        totals->open += each->open;
        for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++)
            totals->dropped[reason] += each->dropped[reason];
    }
    return true;
}

static void write_connections(const struct connections *connections, struct text *out)
{
    static const char *const reasons[] = { [DROP_TIMEOUT] = "timeout",
                                           [DROP_CONNECTION_LIMIT] = "connection_limit",
                                           [DROP_MEMORY_LIMIT] = "memory_limit",
                                           [DROP_TLS] = "tls" };
    const struct server *server;
    struct listener_totals totals;
    struct metric metric = metric_begin(out, "connections", "gauge", "Open connections.");
    LIST_FOREACH(server, &connections->servers, link)
        if (add_up(server, &totals))
            metric_sample(&metric, LABELS("listener", server->options.name), totals.open);

    metric = metric_begin(out, "connections_dropped_total", "counter",
                          "Connections that we closed for a limit, or that failed TLS.");
    LIST_FOREACH(server, &connections->servers, link) {
        if (!add_up(server, &totals))
            continue;
        for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++)
            metric_sample(&metric, LABELS("listener", server->options.name, "reason", reasons[reason]),
                          totals.dropped[reason]);
    }
}

void serve_metrics(const struct call *call)
{
    const struct issuance *issuance = call->api->issuance;
    OWNED_TEXT body = { 0 };
    struct metric metric = metric_begin(&body, "build_info", "gauge", "Always 1.");
    metric_sample(&metric, LABELS("version", VERSION, "signer", issuance->signer->type->name), 1);

    struct health health;
    metric = metric_begin(&body, "ready", "gauge", "1 while /readyz passes.");
    metric_sample(&metric, NULL, health_assess(issuance->loop, &health));

    metric = metric_begin(&body, "files_rejected", "gauge",
                          "Watched files whose latest contents could not be used.");
    metric_sample(&metric, NULL, watcher_count_rejected(issuance->loop->watcher));

    metric = metric_begin(&body, "log_lines_dropped_total", "counter", "Log lines lost to a slow reader.");
    metric_sample(&metric, NULL, log_queue_dropped());

    write_dependencies(issuance, &body);
    write_expiries(issuance, &body);
    if (issuance->signer->type->write_metrics)
        issuance->signer->type->write_metrics(issuance->signer, &body);
    write_requests(call->api, &body);
    write_tokens(issuance, &body);
    if (issuance->ca)
        write_certificates(issuance, &body);
    if (issuance->trust && issuance->trust->access_policies)
        access_policies_write_metrics(issuance->trust->access_policies, &body);
    injection_write_metrics(call->api, &body);
    gates_write_metrics(call->api, &body);
    call->api->write_other_metrics(call->api->other, &body);
    write_connections(call->server->connections, &body);
    call_reply(call, 200, "text/plain; version=0.0.4; charset=utf-8", body.data);
}
