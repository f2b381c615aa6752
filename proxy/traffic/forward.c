#include "traffic/forward.h"

#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "http_server/relay.h"
#include "issuance/kept_token.h"
#include "issuance/ration.h"
#include "policy/services.h"

enum { TOKEN_WAIT_MS = 2000, RENEWAL_PAUSE_MS = 5000 };

enum fate {
    FATE_FORWARDED,
    FATE_FORBIDDEN,
    FATE_TOKEN_REFUSED,
    FATE_NO_TOKEN,
    FATE_UPSTREAM_FAILED,
    FATE_COUNT
};

static const char *const fate_names[FATE_COUNT] = {
    [FATE_FORWARDED] = "forwarded",
    [FATE_FORBIDDEN] = "forbidden",
    [FATE_TOKEN_REFUSED] = "token_refused",
    [FATE_NO_TOKEN] = "no_token",
    [FATE_UPSTREAM_FAILED] = "upstream_failed",
};

struct forward {
    struct forward_options options;
    struct address_text name; /* its address, as configured */
    char *host;               /* for the Host field */
    char *guard_name;         /* NULL without a service */
    struct authorities *authorities;
    struct kept_token *kept;
    struct relay *relay;

    char *credentials;    /* "Bearer TOKEN" */
    uint64_t edition;     /* counts its tokens */
    int64_t next_renewal; /* that the upstream can bring about */

    uint64_t requests[FATE_COUNT];
    uint64_t renewals;
    struct histogram durations;
    struct log_ration rations[FATE_COUNT];
};

struct forwards {
    struct issuance *issuance;
    struct backoff backoff;
    const char *service_ca_file;
    struct issuance_route route;
    struct forward *all[MAX_FORWARDS];
    size_t count;
};

/* A request that waits for the token. A waiter cannot be withdrawn, so this may outlast its exchange. */
struct waiting {
    struct dependency_waiter waiter;
    struct forward *forward;
    struct exchange *exchange; /* NULL once that has ended */
};

/* What we keep with each exchange. */
struct note {
    struct waiting *waiting;
    enum fate fate;
    uint64_t edition; /* of the token that it was sent with */
};

static const char *token_field(const struct forward *forward)
{
    return forward->options.service ? "X-Service-Authorization" : "Authorization";
}

static void log_failure(struct forward *forward, enum fate fate, const char *error)
{
    struct log_ration *ration = &forward->rations[fate];
    if (ration_allows(ration, clock_monotonic_ms()))
        LOG(LOG_LEVEL_WARN, "forward failed", LOG_STRING("forward", forward->name.text),
            LOG_STRING("url", forward->options.url.shown), LOG_STRING("outcome", fate_names[fate]),
            LOG_STRING("error", error), ration_suppressed(ration));
}

/* Judging a request */

static void turn_away(struct forward *forward, struct exchange *exchange, enum fate fate, int status,
                      const char *reason)
{
    ((struct note *)exchange_note(exchange))->fate = fate;
    log_failure(forward, fate, reason);
    if (status == 503)
        exchange_add_field(exchange, "Retry-After", "1");
    exchange_refuse(exchange, status, status == 503 ? "temporarily_unavailable" : "access_denied", reason);
}

static bool names_loopback(const struct forward *forward, const char *host)
{
    if (same_string(host, forward->name.text)) /* its own address, which spares most requests the parsing */
        return true;
    OWNED_STRING text = string_format("http://%s", host);
    OWNED_URL url = { 0 };
    return !strpbrk(host, "/@?#\\") && url_parse(text, &url, &(struct error){ "" }) && url.loopback;
}

/* A page's own requests have one of the two fields, or after DNS rebinding its own name as the Host. */
static bool may_come_from_page(const struct forward *forward, const struct http_head *request)
{
    struct http_field site = { 0 };
    while (http_next_field(request, "Sec-Fetch-Site", &site))
        if (!same_string(site.value, "none"))
            return true;
    const char *host = http_field_value(request, "Host");
    return http_field_value(request, "Origin") || (host && !names_loopback(forward, host));
}

static void send_or_refuse(struct forward *forward, struct exchange *exchange)
{
    const struct kept_token *kept = forward->kept;
    struct note *note = exchange_note(exchange);
    if (kept_token_value(kept)) {
        note->fate = FATE_FORWARDED;
        note->edition = forward->edition;
        exchange_add_field(exchange, token_field(forward), forward->credentials);
        exchange_admit(exchange);
        return;
    }
    struct error reason;
    if (kept->refused && forward->options.service)
        error_set(&reason,
                  "the forward was refused a token for %s; check that name, and that the service's policy "
                  "names this caller, such as its pod's service account. In detail: %s",
                  forward->options.service, dependency_cause(kept->dependency));
    else
        error_set(&reason, "the forward %s: %s", kept->refused ? "was refused a token" : "has no token",
                  dependency_cause(kept->dependency));
    turn_away(forward, exchange, kept->refused ? FATE_TOKEN_REFUSED : FATE_NO_TOKEN,
              kept->refused ? 403 : 503, reason.text);
}

static void on_waited(void *arg)
{
    struct waiting *waiting = arg;
    if (waiting->exchange) {
        ((struct note *)exchange_note(waiting->exchange))->waiting = NULL;
        send_or_refuse(waiting->forward, waiting->exchange);
    }
    memory_free(waiting);
}

static bool wait_for_token(struct forward *forward, struct exchange *exchange)
{
    struct waiting *waiting = memory_new(1, sizeof *waiting);
    *waiting = (struct waiting){
        .waiter = { .wake = on_waited, .arg = waiting, .deadline = clock_monotonic_ms() + TOKEN_WAIT_MS },
        .forward = forward,
        .exchange = exchange
    };
    if (!dependency_await(forward->kept->dependency, &waiting->waiter)) {
        memory_free(waiting);
        return false;
    }
    *(struct note *)exchange_note(exchange) = (struct note){ .waiting = waiting, .fate = FATE_NO_TOKEN };
    return true;
}

static void judge(struct exchange *exchange, void *arg)
{
    struct forward *forward = arg;
    const struct http_head *request = exchange_request(exchange);
    if (strcasecmp(request->method, "TRACE") == 0)
        turn_away(forward, exchange, FATE_FORBIDDEN, 403,
                  "TRACE is refused, since its reply would show the token");
    else if (!forward->options.allow_browsers && may_come_from_page(forward, request))
        turn_away(
            forward, exchange, FATE_FORBIDDEN, 403,
            "a web page may have sent this, as it has an Origin, a Sec-Fetch-Site or a Host that is not "
            "loopback; leave those out, or set allow_browsers in FORWARDS");
    else if (kept_token_value(forward->kept) || !wait_for_token(forward, exchange))
        send_or_refuse(forward, exchange);
}

static bool drops(struct exchange *exchange, const struct http_field *field, void *arg)
{
    (void)exchange;
    return strcasecmp(field->name, token_field(arg)) == 0;
}

/* What came of it */

/* RFC 6750 section 3.1. */
static bool says_invalid_token(const struct http_head *reply)
{
    struct http_field challenge = { 0 };
    while (reply->status == 401 && http_next_field(reply, "WWW-Authenticate", &challenge))
        if (strstr(challenge.value, "invalid_token"))
            return true;
    return false;
}

static void on_reply(struct exchange *exchange, const struct http_head *reply, void *arg)
{
    struct forward *forward = arg;
    const struct note *note = exchange_note(exchange);
    if (!says_invalid_token(reply) || note->edition != forward->edition ||
        clock_monotonic_ms() < forward->next_renewal)
        return;
    forward->next_renewal = clock_monotonic_ms() + RENEWAL_PAUSE_MS;
    forward->renewals++;
    LOG(LOG_LEVEL_WARN, "renewing a token that the upstream calls invalid",
        LOG_STRING("forward", forward->name.text), LOG_STRING("jti", forward->kept->latest.jti));
    kept_token_renew(forward->kept);
}

static void on_end(struct exchange *exchange, const struct exchange_result *result, void *arg)
{
    struct forward *forward = arg;
    const struct note *note = exchange_note(exchange);
    if (note->waiting)
        note->waiting->exchange = NULL;
    if (result->failure)
        log_failure(forward, FATE_UPSTREAM_FAILED, result->failure);
    forward->requests[result->failure ? FATE_UPSTREAM_FAILED : note->fate]++;
    histogram_observe(&forward->durations, result->duration_us);
}

void forwards_write_metrics(const struct forwards *forwards, struct text *out)
{
    if (!forwards)
        return;
    struct forward *const *all = forwards->all;
    struct metric metric =
        metric_begin(out, "forward_requests_total", "counter", "Requests at a forward that have ended.");
    for (size_t i = 0; i < forwards->count; i++)
        for (size_t fate = 0; fate < FATE_COUNT; fate++)
            metric_sample(&metric, LABELS("forward", all[i]->name.text, "outcome", fate_names[fate]),
                          all[i]->requests[fate]);
    metric = metric_begin(out, "forward_request_duration_seconds", "histogram",
                          "From a request's head to the end of its reply.");
    for (size_t i = 0; i < forwards->count; i++)
        metric_histogram(&metric, LABELS("forward", all[i]->name.text), &all[i]->durations);
    metric = metric_begin(out, "forward_invalid_tokens_total", "counter",
                          "Renewals that an upstream's invalid_token brought about.");
    for (size_t i = 0; i < forwards->count; i++)
        metric_sample(&metric, LABELS("forward", all[i]->name.text), all[i]->renewals);
}

/* Setting up */

static enum outcome take_token(void *arg, const struct edition *edition, struct error *error)
{
    (void)error;
    struct forward *forward = arg;
    string_release(&forward->credentials);
    forward->credentials = string_join("Bearer ", edition->token);
    forward->edition++;
    return OUTCOME_OK;
}

static void forward_free(struct forward *forward)
{
    kept_token_free(forward->kept);
    relay_free(forward->relay);
    authorities_close(forward->authorities);
    forward_options_free(&forward->options);
    memory_free(forward->host);
    memory_free(forward->guard_name);
    memory_free(forward->credentials);
    memory_free(forward);
}

/* A guard wants a token for its service alone, and proves the name NAME.NAMESPACE.svc. */
static void aim_at_service(struct forward *forward)
{
    const char *service = forward->options.service;
    strings_take(&forward->options.request.audiences, string_join(SERVICE_SCHEME, service));
    forward->guard_name = service_host(service);
}

static bool open_relay(const struct forwards *forwards, struct forward *forward, struct error *error)
{
    struct loop *loop = forwards->issuance->loop;
    const struct url *url = &forward->options.url;
    const char *ca_file = forward->options.service ? forwards->service_ca_file : forward->options.ca_file;
    if (forward->options.service && url->https && !ca_file) /* no public CA may vouch for a guard */
        return fail(error, "a guard is verified by the issuer's CA alone; set OAUTH_CA_FILE to a file with "
                           "the issuer's /ca.pem");
    if (ca_file && !(forward->authorities = authorities_open(loop->watcher, CA_FILE, ca_file, error)))
        return false;
    bool usual_port = same_string(url->port, url->https ? "443" : "80");
    forward->host = usual_port ? string_copy(url->host) : string_format("%s:%s", url->host, url->port);
    forward->relay = relay_new(loop, &(struct relay_options){ .upstream = url,
                                                              .guard_name = forward->guard_name,
                                                              .authorities = forward->authorities,
                                                              .host = forward->host,
                                                              .note_size = sizeof(struct note),
                                                              .judge = judge,
                                                              .drops = drops,
                                                              .on_reply = on_reply,
                                                              .on_end = on_end,
                                                              .arg = forward });
    return true;
}

static bool keep_token(struct forwards *forwards, struct forward *forward,
                       const struct strings *known_audiences, struct error *error)
{
    struct token_request *request = &forward->options.request;
    request->is_kept_service_token = token_request_service(request) != NULL;
    if (forward->options.service && !forwards->issuance->defaults.takes_request)
        return fail(error, "only an issuer gives tokens for a service; set ISSUER_URL instead of a signer");
    struct kept_options options = { .kind = KIND_FORWARD,
                                    .name = forward->name.text,
                                    .backoff = forwards->backoff,
                                    .route = &forwards->route,
                                    .request = request,
                                    .known_audiences = known_audiences,
                                    .need = NEED_NOTHING,
                                    .deliver = take_token,
                                    .description = "its token can be asked for",
                                    .arg = forward };
    forward->kept = kept_token_new(forwards->issuance, &options, error);
    return forward->kept != NULL;
}

struct forwards *forwards_new(struct issuance *issuance, struct backoff backoff, const char *service_ca_file)
{
    struct forwards *forwards = memory_new(1, sizeof *forwards);
    *forwards = (struct forwards){
        .issuance = issuance, .backoff = backoff, .service_ca_file = service_ca_file, .route.name = "forward"
    };
    issuance_add_route(issuance, &forwards->route);
    return forwards;
}

bool forwards_add(struct forwards *forwards, struct forward_options *options,
                  const struct strings *known_audiences, struct error *error)
{
    struct forward *forward = memory_new(1, sizeof *forward);
    *forward = (struct forward){ .options = *options, .name = address_format(&options->listen) };
    *options = (struct forward_options){ 0 };
    if (forward->options.service)
        aim_at_service(forward);
    if ((forwards->count < MAX_FORWARDS || fail(error, "there may be %d forwards at most", MAX_FORWARDS)) &&
        open_relay(forwards, forward, error) && keep_token(forwards, forward, known_audiences, error)) {
        forwards->all[forwards->count++] = forward;
        return true;
    }
    forward_free(forward);
    return false;
}

bool forwards_listen(struct forwards *forwards, struct connections *connections, unsigned max_connections,
                     struct error *error)
{
    for (size_t i = 0; i < forwards->count; i++) {
        struct server_options options = { .name = "forward",
                                          .address = forwards->all[i]->options.listen,
                                          .max_connections = max_connections,
                                          .protocol = &relay_protocol,
                                          .arg = forwards->all[i]->relay };
        if (!server_new(connections, &options, error))
            return false;
    }
    return true;
}

void forwards_stop(struct forwards *forwards)
{
    for (size_t i = 0; forwards && i < forwards->count; i++)
        kept_token_stop(forwards->all[i]->kept);
}

void forwards_free(struct forwards *forwards)
{
    for (size_t i = 0; forwards && i < forwards->count; i++)
        forward_free(forwards->all[i]);
    memory_free(forwards);
}

void forward_options_free(struct forward_options *options)
{
    url_free(&options->url);
    string_release(&options->service);
    token_request_free(&options->request);
    string_release(&options->ca_file);
}
