#include "traffic/guard.h"

#include <errno.h>
#include <stdlib.h>

#include "traffic/guard_certificate.h"
#include "traffic/guard_report.h"
#include "traffic/view_keeper.h"

enum { KEY_WAIT_MS = 2000 }; /* an early ask may have to wait a second for its turn */

struct guard {
    struct loop *loop;
    struct view_keeper *keeper;
    struct guard_certificate certificate;
    struct admissions *tokens;
    uint64_t tokens_generation; /* of the view that they were verified by */
    struct subscriber subscriber;
    uint64_t streams_generation; /* of the view that requests under way were last judged by */
    bool had_view;               /* at that time */
    struct url upstream;
    struct relay *relay;
    struct server **servers;
    size_t server_count;
    struct guard_report report;
};

/* A waiter cannot be withdrawn, so it may outlast its request. */
struct key_wait {
    struct dependency_waiter waiter;
    struct guarded *request; /* NULL once that has ended */
};

/* The note of an exchange. */
struct guarded {
    struct guard *guard;
    struct exchange *exchange;
    struct job turn;
    struct key_wait *wait;
    int64_t wait_deadline; /* 0 until it first waits */
    bool has_waited;

    /* These once it is passed on. */
    bool is_passed;
    bool has_good_token;
    bool token_in_authorization;
    struct instant passed_at;
    int64_t keys_since; /* of the view at that time */
};

/* Judging */

/* Every use of the table starts here, so nothing in it outlasts the view that it was verified by. */
static struct shown_token find_token(struct guard *guard, const struct exchange *exchange, struct instant now)
{
    if (guard->tokens_generation != guard->keeper->generation)
        admissions_clear(guard->tokens);
    guard->tokens_generation = guard->keeper->generation;
    return guard_tokens_find(guard->tokens, exchange_request(exchange), now);
}

static struct judgement without_view(const struct guard *guard)
{
    const char *reason =
        "the guard has not got its policy from the issuer yet; see the guard's /readyz?verbose";
    if (guard->keeper->view)
        reason = "the guard's policy has not been confirmed for an hour";
    else if (guard->keeper->is_withdrawn)
        reason = "the guard has no policy for this service";
    return (struct judgement){ .outcome = GUARD_UNAVAILABLE, .reason = reason };
}

static struct judgement refusal_of(const struct view *view, enum guard_outcome outcome, const char *reason,
                                   const struct shown_token *token)
{
    return (struct judgement){ .outcome = outcome,
                               .passes = view->service->audits,
                               .reason = token->problem ? token->problem : reason,
                               .token = *token };
}

static struct judgement apply_policy(const struct view *view, const struct exchange *exchange,
                                     const struct shown_token *token)
{
    struct judged_request request = judged_request_of(exchange_request(exchange));
    struct verdict verdict =
        service_judge(view->service, token->state == TOKEN_GOOD ? &token->caller : NULL, &request);
    if (verdict.status == 0)
        return (struct judgement){
            .outcome = GUARD_ADMITTED, .passes = true, .entry = verdict.entry, .token = *token
        };
    bool forbidden = verdict.status == 403;
    struct judgement refusal =
        refusal_of(view, forbidden ? GUARD_FORBIDDEN : GUARD_UNAUTHORIZED, verdict.reason, token);
    refusal.names_caller = forbidden && service_find_entry(view->service, &token->caller);
    return refusal;
}

/* Answering */

static void refuse_request(const struct guard *guard, struct exchange *exchange,
                           const struct judgement *judgement)
{
    if (judgement->outcome == GUARD_UNAVAILABLE) {
        exchange_add_field(exchange, "Retry-After", "5");
        exchange_refuse(exchange, 503, "not_ready", judgement->reason);
    } else if (judgement->outcome == GUARD_FORBIDDEN) {
        exchange_refuse(exchange, 403, "access_denied", judgement->reason);
    } else { /* RFC 6750 section 3.1: without a token, the challenge names no error */
        bool shown = judgement->token.state != TOKEN_ABSENT;
        OWNED_STRING challenge = string_format("Bearer realm=\"%s\"%s", guard->report.service,
                                               shown ? ", error=\"invalid_token\"" : "");
        exchange_add_field(exchange, "WWW-Authenticate", challenge);
        exchange_refuse(exchange, 401, "invalid_token", judgement->reason);
    }
}

/* The application believes these fields, so no client may write them, and it must not get a token to replay.
 */
static bool drops(struct exchange *exchange, const struct http_field *field, void *arg)
{
    const struct guard *guard = arg;
    const struct guarded *request = exchange_note(exchange);
    const char *name = field->name;
    if (header_is_spelling_of(name, "authorization", false))
        return request->token_in_authorization || holds_service_token(field->value, guard->keeper->view);
    return header_is_spelling_of(name, "x-service-authorization", false) ||
           header_is_spelling_of(name, "x-auth-", true) || header_is_spelling_of(name, "forwarded", false) ||
           header_is_spelling_of(name, "x-real-ip", false) ||
           (request->has_good_token ? header_is_spelling_of(name, "x-forwarded-for", false)
                                    : header_is_spelling_of(name, "x-forwarded-", true));
}

static void answer(struct guarded *request, const struct judgement *judgement, struct instant now)
{
    struct exchange *exchange = request->exchange;
    guard_report_judged(&request->guard->report, exchange, judgement);
    if (!judgement->passes) {
        refuse_request(request->guard, exchange, judgement);
        return;
    }
    request->is_passed = true;
    request->passed_at = now;
    request->keys_since = request->guard->keeper->view->keys_since;
    request->has_good_token = judgement->token.state == TOKEN_GOOD;
    request->token_in_authorization = judgement->token.in_authorization;
    if (request->has_good_token)
        exchange_add_field(exchange, "X-Auth-Subject", judgement->token.subject_field);
    exchange_add_field(exchange, "X-Forwarded-For", exchange_peer(exchange));
    exchange_admit(exchange);
}

/* A request's way to its answer */

static void on_newer_view(void *arg)
{
    struct key_wait *wait = arg;
    struct guarded *request = wait->request;
    if (request) {
        request->wait = NULL;
        request->has_waited = !wait->waiter.joined; /* an ask that was under way may have missed the key */
        scheduler_defer(request->guard->loop->scheduler, LANE_TOKENS, &request->turn);
    }
    memory_free(wait);
}

static bool await_newer_view(struct guarded *request, struct instant now)
{
    if (request->has_waited)
        return false;
    if (!request->wait_deadline)
        request->wait_deadline = now.monotonic_ms + KEY_WAIT_MS;
    struct key_wait *wait = memory_new(1, sizeof *wait);
    *wait = (struct key_wait){ { .wake = on_newer_view, .arg = wait, .deadline = request->wait_deadline },
                               request };
    if (dependency_await(request->guard->keeper->dependency, &wait->waiter))
        request->wait = wait;
    else
        memory_free(wait);
    return request->wait != NULL;
}

/* Only unseen tokens wait for a turn, so a flood of bad ones holds up neither probes nor known callers. */
static void consider(struct guarded *request, bool has_turn)
{
    struct guard *guard = request->guard;
    struct instant now = instant_now();
    const struct view *view = view_keeper_current(guard->keeper, now);
    struct judgement judgement = without_view(guard);
    struct error problem;
    if (view) {
        struct shown_token token = find_token(guard, request->exchange, now);
        if (token.state == TOKEN_UNSEEN && !has_turn &&
            !scheduler_has_time(guard->loop->scheduler, LANE_TOKENS)) {
            scheduler_defer(guard->loop->scheduler, LANE_TOKENS, &request->turn);
            return;
        }
        if (token.state == TOKEN_UNSEEN)
            guard_tokens_verify(guard->tokens, view, now, &token, &problem);
        if (token.state == TOKEN_KEY_UNKNOWN && await_newer_view(request, now))
            return;
        judgement = apply_policy(view, request->exchange, &token);
    }
    answer(request, &judgement, now);
}

static void on_turn(void *request)
{
    consider(request, true);
}

static void judge(struct exchange *exchange, void *guard)
{
    struct guarded *request = exchange_note(exchange);
    *request =
        (struct guarded){ .guard = guard, .exchange = exchange, .turn = { .run = on_turn, .arg = request } };
    consider(request, false);
}

static void on_end(struct exchange *exchange, const struct exchange_result *result, void *arg)
{
    struct guard *guard = arg;
    struct guarded *request = exchange_note(exchange);
    job_cancel(&request->turn);
    if (request->wait)
        request->wait->request = NULL;
    if (request->is_passed)
        guard_report_ended(&guard->report, exchange, result);
}

/* Requests under way */

static bool key_has_retired(const struct guarded *request, const struct view *view,
                            const struct shown_token *token)
{
    return request->has_good_token && token->state == TOKEN_KEY_UNKNOWN && view->keys_since != 0 &&
           view->keys_since == request->keys_since;
}

/* Its token is judged as of the time when it was passed on, so that expiry alone cuts nothing. Without a view
 * no revocation could reach it, so it is cut then too. */
static bool is_refused_now(struct exchange *exchange, void *arg)
{
    struct guard *guard = arg;
    const struct guarded *request = exchange_note(exchange);
    const struct view *view = view_keeper_current(guard->keeper, instant_now());
    struct judgement judgement = without_view(guard);
    struct error problem;
    OWNED_SERVICE_CALLER caller = { 0 };
    if (view) {
        struct shown_token token = find_token(guard, exchange, request->passed_at);
        if (token.state == TOKEN_UNSEEN)
            guard_tokens_verify(guard->tokens, view, request->passed_at, &token, &problem);
        if (key_has_retired(request, view, &token) &&
            view_verify_retired(view, token.value, request->passed_at.unix_ms / 1000, &caller, &problem))
            token = (struct shown_token){ .state = TOKEN_GOOD, .caller = caller }; /* for no other request */
        judgement = apply_policy(view, exchange, &token);
        /* The application was told who calls, so an anonymous entry does not keep it going. */
        if (request->has_good_token && token.state != TOKEN_GOOD)
            judgement = refusal_of(view, GUARD_UNAUTHORIZED, "the token is not for this issuer", &token);
    }
    if (!judgement.passes)
        guard_report_cut(&guard->report, exchange, &judgement);
    return !judgement.passes;
}

static void on_change(void *arg)
{
    struct guard *guard = arg;
    bool has_view = view_keeper_current(guard->keeper, instant_now()) != NULL;
    if (guard->streams_generation != guard->keeper->generation || has_view != guard->had_view)
        relay_cut(guard->relay, is_refused_now, guard);
    guard->streams_generation = guard->keeper->generation;
    guard->had_view = has_view;
}

static void on_view(void *arg)
{
    struct guard *guard = arg;
    kept_certificate_follow(guard->certificate.kept, guard->keeper->view->ca);
}

/* Setting up */

static bool listens_at(const struct address *listener, const char *host, unsigned long port)
{
    char own_host[INET6_ADDRSTRLEN];
    address_format_host(listener, own_host);
    struct in6_addr own;
    struct in6_addr other;
    if (port != ntohs(address_port(listener)) || !host_address(own_host, &own) || !host_address(host, &other))
        return false;
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(&other);
    bool is_local = is_v4 ? other.s6_addr[12] == IN_LOOPBACKNET || other.s6_addr32[3] == INADDR_ANY
                          : IN6_IS_ADDR_LOOPBACK(&other) || IN6_IS_ADDR_UNSPECIFIED(&other);
    bool takes_all = IN6_IS_ADDR_UNSPECIFIED(&own) || (is_v4 && same_string(own_host, "0.0.0.0"));
    return IN6_ARE_ADDR_EQUAL(&own, &other) || (is_local && takes_all);
}

bool guard_check_upstream(const char *upstream, const struct address *addresses, size_t count,
                          struct error *error)
{
    OWNED_URL url = { 0 };
    if (!url_parse(upstream, &url, error))
        return false;
    if (url.https)
        return fail(error, "it must be an http:// URL, as in http://127.0.0.1:8080");
    unsigned long port = strtoul(url.port, NULL, 10);
    bool is_localhost = url.loopback && !host_address(url.host, &(struct in6_addr){ 0 });
    for (size_t i = 0; i < count; i++)
        if (is_localhost
                ? listens_at(&addresses[i], "127.0.0.1", port) || listens_at(&addresses[i], "::1", port)
                : listens_at(&addresses[i], url.host, port))
            return fail(
                error,
                "it leads back to the guard, which listens on %s; give GUARD_ADDR another port, or only "
                "addresses that are not loopback",
                address_format(&addresses[i]).text);
    return true;
}

static bool listen_on(struct guard *guard, struct connections *connections, const struct address *address,
                      unsigned max_connections, struct error *error)
{
    struct server_options options = { .name = "guard",
                                      .address = *address,
                                      .max_connections = max_connections,
                                      .certificate = guard->certificate.kept,
                                      .takes_plain_text = true,
                                      .protocol = &relay_protocol,
                                      .arg = guard->relay };
    struct server *server = server_new(connections, &options, error);
    if (!server && errno == EADDRINUSE)
        return fail(error,
                    "cannot listen on %s, since the port is taken. If the application has it, callers "
                    "can reach it unguarded: make it listen on 127.0.0.1 only. Otherwise choose another port",
                    address_format(address).text);
    if (!server)
        return false;
    guard->servers[guard->server_count++] = server;
    return true;
}

struct guard *guard_new(struct loop *loop, struct connections *connections,
                        const struct guard_options *options, struct error *error)
{
    struct guard *guard = memory_new(1, sizeof *guard);
    guard->loop = loop;
    guard->report = (struct guard_report){ .service = options->service, .logs_all = options->logs_all };
    guard->tokens = admissions_new();
    guard->servers = memory_new(options->address_count, sizeof(struct server *));
    struct view_options view = { .service = options->service,
                                 .issuer_url = options->issuer_url,
                                 .identity_file = options->identity_file,
                                 .ca_file = options->ca_file,
                                 .backoff = options->backoff,
                                 .on_view = on_view,
                                 .arg = guard };
    bool ok = url_parse(options->upstream, &guard->upstream, error) &&
              (guard->keeper = view_keeper_new(loop, &view, error)) &&
              guard_certificate_init(&guard->certificate, loop, guard->keeper, &view, error);
    if (ok) {
        guard->relay = relay_new(loop, &(struct relay_options){ .upstream = &guard->upstream,
                                                                .host = options->host,
                                                                .note_size = sizeof(struct guarded),
                                                                .isolates_bodies = true,
                                                                .judge = judge,
                                                                .drops = drops,
                                                                .on_end = on_end,
                                                                .arg = guard });
        guard->subscriber = (struct subscriber){ .on_change = on_change, .arg = guard };
        loop_subscribe(loop, &guard->subscriber);
    }
    for (size_t i = 0; ok && i < options->address_count; i++)
        ok = listen_on(guard, connections, &options->addresses[i], options->max_connections, error);
    if (ok)
        return guard;
    guard_free(guard);
    return NULL;
}

void guard_free(struct guard *guard)
{
    if (!guard)
        return;
    loop_unsubscribe(&guard->subscriber);
    for (size_t i = 0; i < guard->server_count; i++)
        server_free(guard->servers[i]);
    memory_free(guard->servers);
    relay_free(guard->relay);
    guard_certificate_free(&guard->certificate);
    view_keeper_free(guard->keeper);
    admissions_free(guard->tokens);
    guard_report_free(&guard->report);
    url_free(&guard->upstream);
    memory_free(guard);
}

void guard_write_metrics(const struct guard *guard, struct text *out)
{
    guard_report_write_metrics(&guard->report, out);
    const char *const *labels = LABELS("service", guard->report.service);
    const struct view *view = guard->keeper->view;
    struct metric metric =
        metric_begin(out, "guard_view_age_seconds", "gauge",
                     "Since the issuer last confirmed the guard's view. Absent without one.");
    if (view)
        metric_sample(&metric, labels, (uint64_t)view_keeper_age_ms(guard->keeper, instant_now()) / 1000);
    metric = metric_begin(out, "guard_audit_mode", "gauge", "1 while refused requests are passed on.");
    metric_sample(&metric, labels, view && view->service->audits);
}
