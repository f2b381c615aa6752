#include "traffic/guard_report.h"

#include "base/redact.h"
#include "base/utf8.h"

enum { MAX_LOGGED_METHOD = 32, MAX_LOGGED_PATH = 512 };

#define NO_CALLER "(none)"
#define OTHER_CALLERS "(other)"

static const char *const outcome_names[GUARD_OUTCOME_COUNT] = {
    [GUARD_ADMITTED] = "admitted",
    [GUARD_UNAUTHORIZED] = "unauthorized",
    [GUARD_FORBIDDEN] = "forbidden",
    [GUARD_UNAVAILABLE] = "unavailable",
};

static const struct {
    enum guard_outcome outcome;
    const char *reason;
} tallies[TALLY_COUNT] = {
    [TALLY_ADMITTED] = { GUARD_ADMITTED, "" }, /* to Prometheus an empty label is none */
    [TALLY_NO_TOKEN] = { GUARD_UNAUTHORIZED, "no_token" },
    [TALLY_INVALID_TOKEN] = { GUARD_UNAUTHORIZED, "invalid_token" },
    [TALLY_CALLER_NOT_ALLOWED] = { GUARD_FORBIDDEN, "caller_not_allowed" },
    [TALLY_REQUEST_NOT_ALLOWED] = { GUARD_FORBIDDEN, "request_not_allowed" },
    [TALLY_NO_VIEW] = { GUARD_UNAVAILABLE, "no_view" },
};

static enum guard_tally tally_of(const struct judgement *judgement)
{
    if (judgement->outcome == GUARD_UNAUTHORIZED)
        return judgement->token.state == TOKEN_ABSENT ? TALLY_NO_TOKEN : TALLY_INVALID_TOKEN;
    if (judgement->outcome == GUARD_FORBIDDEN)
        return judgement->names_caller ? TALLY_REQUEST_NOT_ALLOWED : TALLY_CALLER_NOT_ALLOWED;
    return judgement->outcome == GUARD_ADMITTED ? TALLY_ADMITTED : TALLY_NO_VIEW;
}

/* The last two places are kept for the two names that stand for no one caller. */
static size_t place_of(struct guard_report *report, const char *subject)
{
    const char *name = subject ? subject : NO_CALLER;
    size_t place = string_index_find(&report->index, report->callers.items, name);
    if (place == SIZE_MAX && subject && report->callers.count >= GUARD_MAX_CALLERS - 2) {
        name = OTHER_CALLERS;
        place = string_index_find(&report->index, report->callers.items, name);
    }
    if (place != SIZE_MAX)
        return place;
    place = report->callers.count;
    report->counts = memory_grow(report->counts, place, sizeof *report->counts);
    memset(report->counts[place], 0, sizeof *report->counts);
    strings_add(&report->callers, name);
    return string_index_add(&report->index, report->callers.items, place);
}

static char *fit_for_log(const char *text, size_t length, size_t limit)
{
    OWNED_STRING part = must_have(strndup(text, length));
    char *shown = string_redact(part, limit, NULL, 0);
    utf8_make_inert(shown);
    return shown;
}

/* The query is left out, since it may hold secrets. `ration` may be NULL. */
static void log_request(const struct guard_report *report, enum log_level level, const char *message,
                        const struct exchange *exchange, const struct judgement *judgement,
                        struct log_ration *ration)
{
    if (ration && !ration_allows(ration, clock_monotonic_ms()))
        return;
    const struct http_head *request = exchange_request(exchange);
    OWNED_STRING method = fit_for_log(request->method, strlen(request->method), MAX_LOGGED_METHOD);
    OWNED_STRING path = fit_for_log(request->target, strcspn(request->target, "?#"), MAX_LOGGED_PATH);
    OWNED_STRING entry = judgement->reason ? NULL : string_format("allow[%zu]", judgement->entry);
    bool refused = judgement->outcome != GUARD_ADMITTED;
    LOG(level, message, LOG_STRING("service", report->service),
        LOG_STRING("caller", judgement->token.caller.subject), LOG_STRING("jti", judgement->token.caller.jti),
        LOG_STRING("peer", exchange_peer(exchange)), LOG_STRING("method", method), LOG_STRING("path", path),
        LOG_STRING("entry", entry), LOG_STRING("outcome", refused ? outcome_names[judgement->outcome] : NULL),
        LOG_STRING("reason", judgement->reason),
        LOG_STRING("mode", refused && judgement->passes ? "audit" : NULL),
        ration ? ration_suppressed(ration) : (struct log_field){ 0 });
}

void guard_report_judged(struct guard_report *report, const struct exchange *exchange,
                         const struct judgement *judgement)
{
    enum guard_outcome outcome = judgement->outcome;
    size_t place = place_of(report, judgement->token.caller.subject);
    report->counts[place][tally_of(judgement)]++;

    /* No ration hides a token's first refusal, so an audit names every caller. */
    unsigned *logged = judgement->token.logged;
    bool is_first = logged && !(*logged & 1U << outcome);
    if (is_first)
        *logged |= 1U << outcome;
    if (outcome != GUARD_ADMITTED)
        log_request(report, LOG_LEVEL_WARN, "request refused", exchange, judgement,
                    is_first ? NULL : &report->refusal_rations[outcome]);
    else if (is_first || report->logs_all)
        log_request(report, LOG_LEVEL_INFO, "request admitted", exchange, judgement, NULL);
}

void guard_report_cut(struct guard_report *report, const struct exchange *exchange,
                      const struct judgement *judgement)
{
    report->cuts++;
    log_request(report, LOG_LEVEL_WARN, "request cut", exchange, judgement, &report->cut_ration);
}

void guard_report_ended(struct guard_report *report, const struct exchange *exchange,
                        const struct exchange_result *result)
{
    histogram_observe(&report->durations, result->duration_us);
    if (!result->failure)
        return;
    report->upstream_failures++;
    log_request(report, LOG_LEVEL_WARN, "application failed", exchange,
                &(struct judgement){ .reason = result->failure }, &report->failure_ration);
}

void guard_report_write_metrics(const struct guard_report *report, struct text *out)
{
    struct metric metric =
        metric_begin(out, "guard_requests_total", "counter", "Requests that the guard judged.");
    for (size_t i = 0; i < report->callers.count; i++)
        for (size_t tally = 0; tally < TALLY_COUNT; tally++)
            if (report->counts[i][tally] > 0)
                metric_sample(&metric,
                              LABELS("service", report->service, "caller", report->callers.items[i],
                                     "outcome", outcome_names[tallies[tally].outcome], "reason",
                                     tallies[tally].reason),
                              report->counts[i][tally]);
    const char *const *labels = LABELS("service", report->service);
    metric = metric_begin(out, "guard_request_duration_seconds", "histogram",
                          "From the head of a request that was passed on to the end of its reply.");
    metric_histogram(&metric, labels, &report->durations);
    metric = metric_begin(out, "guard_upstream_failures_total", "counter",
                          "Requests to which the application gave no whole reply.");
    metric_sample(&metric, labels, report->upstream_failures);
    metric =
        metric_begin(out, "guard_cuts_total", "counter", "Requests under way that a change of view ended.");
    metric_sample(&metric, labels, report->cuts);
}

void guard_report_free(struct guard_report *report)
{
    strings_free(&report->callers);
    string_index_free(&report->index);
    memory_free(report->counts);
}
