#include "api/metrics.h"

#include "api/health.h"
#include "base/log_queue.h"

#define DEPENDENCY_LABELS(dependency) \
    "kind", dependency_kind_name((dependency)->kind), "name", (dependency)->name

static void write_dependencies(const struct api *api, struct text *out)
{
    const struct dependency *dependency;
    struct metric metric =
        metric_begin(out, "dependency_ready", "gauge", "1 while the dependency can be used.");
    TAILQ_FOREACH(dependency, &api->loop->dependencies, link)
        metric_sample(&metric, LABELS(DEPENDENCY_LABELS(dependency)), dependency_usable(dependency));

    metric =
        metric_begin(out, "dependency_stale", "gauge", "1 while a dependency that once worked is failing.");
    TAILQ_FOREACH(dependency, &api->loop->dependencies, link)
        metric_sample(&metric, LABELS(DEPENDENCY_LABELS(dependency)),
                      machine_state(&dependency->machine) == DEPENDENCY_STALE);

    metric = metric_begin(out, "dependency_attempts_total", "counter", "Attempts to reach a dependency.");
    TAILQ_FOREACH(dependency, &api->loop->dependencies, link) {
        for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            metric_sample(&metric, LABELS(DEPENDENCY_LABELS(dependency), "outcome", outcome_name(outcome)),
                          dependency->outcomes[outcome]);
    }

    metric = metric_begin(out, "dependency_attempt_duration_seconds", "histogram", "How long attempts took.");
    TAILQ_FOREACH(dependency, &api->loop->dependencies, link)
        metric_histogram(&metric, LABELS(DEPENDENCY_LABELS(dependency)), &dependency->durations);

    metric = metric_begin(out, "issuer_keys", "gauge", "Usable keys in hand for a trusted issuer.");
    for (size_t i = 0; api->trust && i < api->trust->policy->issuer_count; i++) {
        const struct trusted_issuer *entry = &api->trust->policy->issuers[i];
        const struct jwks *keys = issuer_keys(entry->issuer);
        metric_sample(&metric, LABELS("issuer", entry->source.url), keys ? keys->count : 0);
    }
}

static void write_requests(const struct api_counts *counts, const char *const *route_names, struct text *out)
{
    struct metric metric = metric_begin(out, "requests_total", "counter", "Requests answered.");
    for (size_t route = 0; route < ROUTE_SLOTS; route++) {
        for (size_t slot = 0; slot < STATUS_SLOTS; slot++) {
            OWNED_STRING code = string_format("%d", counted_statuses[slot]);
            if (counts->requests[route][slot] > 0)
                metric_sample(&metric, LABELS("route", route_names[route], "code", code),
                              counts->requests[route][slot]);
        }
    }
}

static void write_tokens(const struct api *api, struct text *out)
{
    static const char *const paths[] = {
        [ROUTE_ADMIN_KEYS] = PATH_ADMIN_KEYS, [ROUTE_EXCHANGE] = PATH_EXCHANGE
    };
    const struct api_counts *counts = &api->counts;
    struct metric metric = metric_begin(out, "tokens_issued_total", "counter", "Tokens issued.");
    for (size_t route = 0; route < TOKEN_ROUTE_COUNT; route++)
        metric_sample(&metric, LABELS("route", paths[route]), counts->issued[route]);

    metric = metric_begin(out, "refusals_total", "counter", "Requests for a token that were refused.");
    for (size_t route = 0; route < TOKEN_ROUTE_COUNT; route++)
        for (size_t refusal = 0; refusal < REFUSAL_COUNT; refusal++)
            metric_sample(&metric, LABELS("route", paths[route], "reason", refusal_forms[refusal].reason),
                          counts->refused[route][refusal]);

    metric =
        metric_begin(out, "request_duration_seconds", "histogram", "How long requests for a token took.");
    for (size_t route = 0; route < TOKEN_ROUTE_COUNT; route++)
        metric_histogram(&metric, LABELS("route", paths[route]), &counts->request_durations[route]);

    metric =
        metric_begin(out, "sign_duration_seconds", "histogram", "How long the signer took, failures too.");
    metric_histogram(&metric, LABELS("signer", signer_kind_name(api->signer->kind)), &counts->sign_durations);
}

static void write_connections(const struct api *api, struct text *out)
{
    static const char *const reasons[] = { [DROP_TIMEOUT] = "timeout",
                                           [DROP_CONNECTION_LIMIT] = "connection_limit",
                                           [DROP_MEMORY_LIMIT] = "memory_limit",
                                           [DROP_TLS] = "tls" };
    struct metric metric = metric_begin(out, "connections", "gauge", "Open connections.");
    for (size_t i = 0; i < LISTENER_COUNT && api->servers[i]; i++)
        metric_sample(&metric, LABELS("listener", server_name(api->servers[i])),
                      server_counts(api->servers[i])->open);

    metric = metric_begin(out, "connections_dropped_total", "counter",
                          "Connections that we closed for a limit, or that failed TLS.");
    for (size_t i = 0; i < LISTENER_COUNT && api->servers[i]; i++)
        for (size_t reason = 0; reason < DROP_REASON_COUNT; reason++)
            metric_sample(&metric,
                          LABELS("listener", server_name(api->servers[i]), "reason", reasons[reason]),
                          server_counts(api->servers[i])->dropped[reason]);
}

void exposition_write(const struct api *api, const char *const route_names[ROUTE_SLOTS], struct text *out)
{
    struct metric metric = metric_begin(out, "build_info", "gauge", "Always 1.");
    metric_sample(&metric, LABELS("version", VERSION, "signer", signer_kind_name(api->signer->kind)), 1);
    struct health health;
    metric = metric_begin(out, "ready", "gauge", "1 while /readyz passes.");
    metric_sample(&metric, NULL, health_assess(api, &health));
    metric = metric_begin(out, "files_rejected", "gauge",
                          "Watched files whose latest contents could not be used.");
    metric_sample(&metric, NULL, watcher_count_rejected(api->loop->watcher));
    metric = metric_begin(out, "log_lines_dropped_total", "counter", "Log lines lost to a slow reader.");
    metric_sample(&metric, NULL, log_queue_dropped());
    write_dependencies(api, out);
    write_requests(&api->counts, route_names, out);
    write_tokens(api, out);
    write_connections(api, out);
}
