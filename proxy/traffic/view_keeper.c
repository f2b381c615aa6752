#include "traffic/view_keeper.h"

#include "base/file.h"
#include "base/log.h"
#include "base/redact.h"

enum {
    REFRESH_MS = 5000,
    TIMEOUT_MS = 10000,
    LIFE_MS = 3600 * 1000,
    DOUBTFUL_AGE_MS = 5 * 60 * 1000, /* a replica that is so far behind has lost its sources */
    MAX_LAG_MS = 60 * 1000,          /* healthy replicas confirm their sources twice as often */
    MAX_QUOTE = 300,
};

int64_t view_keeper_age_ms(const struct view_keeper *keeper, struct instant now)
{
    return instant_elapsed_ms(keeper->confirmed, now);
}

const struct view *view_keeper_current(const struct view_keeper *keeper, struct instant now)
{
    if (!keeper->view || keeper->view->service->audits)
        return keeper->view;
    /* The dependency hears of a jump of the clock only at the next tick. */
    return dependency_usable(keeper->dependency) && view_keeper_age_ms(keeper, now) < LIFE_MS ? keeper->view
                                                                                              : NULL;
}

static void replace_view(struct view_keeper *keeper, struct view *view, const char *etag)
{
    if (keeper->view)
        view_free(keeper->view);
    keeper->view = view;
    keeper->generation++;
    memory_free(keeper->condition);
    keeper->condition = *etag ? string_join("If-None-Match: ", etag) : NULL;
    if (view)
        LOG(view->problem ? LOG_LEVEL_ERROR : LOG_LEVEL_INFO, "view loaded",
            LOG_STRING("service", keeper->service),
            LOG_STRING("mode", view->service->audits ? "audit" : "enforce"),
            LOG_NUMBER("entries", view->service->entry_count), LOG_STRING("error", view->problem));
}

static void note_age(struct view_keeper *keeper, int64_t issuers_age_ms)
{
    keeper->confirmed = (struct instant){ .monotonic_ms = keeper->asked.monotonic_ms - issuers_age_ms,
                                          .unix_ms = keeper->asked.unix_ms - issuers_age_ms };
}

static void confirm(struct view_keeper *keeper, int64_t issuers_age_ms)
{
    note_age(keeper, issuers_age_ms);
    if (issuers_age_ms >= DOUBTFUL_AGE_MS)
        fetcher_doubt_connections(keeper->fetcher);
    struct attempt_result result = { .outcome = OUTCOME_OK,
                                     .refresh_ms = with_jitter(REFRESH_MS),
                                     .valid_ms = LIFE_MS - view_keeper_age_ms(keeper, instant_now()) };
    if (result.valid_ms <= 0)
        result = (struct attempt_result){
            .outcome = OUTCOME_TRANSIENT,
            .error = "the issuer has not confirmed the policy for an hour; see the issuer's /readyz?verbose",
            .invalidates = true
        };
    keeper->is_withdrawn = false;
    dependency_finish(keeper->dependency, &result);
    keeper->on_view(keeper->arg);
}

/* Only the issuer's own word withdraws a view. Anything else may be an outage, or a gateway's page. */
struct attempt_result view_keeper_failure(struct view_keeper *keeper, struct fetch_result *reply,
                                          const struct text *identity)
{
    OWNED_JSON body =
        reply->status >= 400 ? json_parse_object(&reply->body, NULL, &(struct error){ "" }) : NULL;
    const char *code = json_string_member(body, "error");
    const char *description = json_string_member(body, "error_description");
    bool withdrawn =
        reply->status < 500 && (same_string(code, "unknown_service") || same_string(code, "not_a_guard"));
    if (code) {
        OWNED_STRING words = string_format("%s: %s", code, description ? description : "no reason given");
        OWNED_STRING quote = string_redact(words, MAX_QUOTE, &identity->data, 1);
        error_set(&reply->error, "%s answered HTTP %ld, %s", reply->url->shown, reply->status, quote);
    }
    if (reply->status >= 500) /* a new connection may reach another replica */
        fetcher_doubt_connections(keeper->fetcher);
    return (struct attempt_result){ .outcome = reply->outcome == OUTCOME_TRANSIENT ? OUTCOME_TRANSIENT
                                                                                   : OUTCOME_FIXABLE,
                                    .error = reply->error.text,
                                    .retry_after_ms = reply->retry_after_ms,
                                    .invalidates = withdrawn };
}

/* Such a replica would bring back a grant that has been withdrawn, or deny a service that is new. */
static bool lags(struct view_keeper *keeper, struct fetch_result *reply)
{
    if (reply->age_ms <= view_keeper_age_ms(keeper, keeper->asked) + MAX_LAG_MS)
        return false;
    fetcher_doubt_connections(keeper->fetcher);
    error_set(&reply->error,
              "a replica of the issuer is behind one that answered before; see its /readyz?verbose");
    return true;
}

static void note_failure(struct view_keeper *keeper, struct fetch_result *reply)
{
    struct attempt_result failure = view_keeper_failure(keeper, reply, &keeper->identity);
    failure.invalidates = failure.invalidates && !lags(keeper, reply);
    if (failure.invalidates)
        note_age(keeper, reply->age_ms);
    keeper->is_withdrawn |= failure.invalidates;
    if (failure.invalidates && keeper->view)
        replace_view(keeper, NULL, "");
    dependency_finish(keeper->dependency, &failure);
}

static void on_reply(struct fetch_result *reply, void *arg)
{
    struct view_keeper *keeper = arg;
    keeper->fetch = NULL;
    struct error cause;
    bool is_news = reply->status == 200 && !lags(keeper, reply);
    struct view *view = is_news ? view_parse(&reply->body, keeper->service, &cause) : NULL;
    if (view)
        replace_view(keeper, view, reply->etag);
    else if (is_news)
        error_set(&reply->error, "cannot use the reply of %s: %s", keeper->url.shown, cause.text);
    if (view || (reply->status == 304 && keeper->condition))
        confirm(keeper, reply->age_ms);
    else
        note_failure(keeper, reply);
    text_free(&keeper->identity);
}

char *view_keeper_authorization(const struct view_keeper *keeper, struct text *identity, struct error *error)
{
    if (file_read_token(keeper->identity_file, identity, error))
        return string_join("Authorization: Bearer ", identity->data);
    text_free(identity);
    error_set(error, "OAUTH_IDENTITY_FILE: %s", error->text);
    return NULL;
}

static void ask(void *arg)
{
    struct view_keeper *keeper = arg;
    struct error error;
    OWNED_STRING authorization = view_keeper_authorization(keeper, &keeper->identity, &error);
    if (!authorization) {
        dependency_finish(keeper->dependency,
                          &(struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error.text });
        return;
    }
    struct fetch_request request = { .url = &keeper->url,
                                     .headers = { authorization, "Accept: application/json",
                                                  keeper->condition },
                                     .timeout_ms = TIMEOUT_MS,
                                     .max_body = VIEW_MAX_SIZE };
    keeper->asked = instant_now();
    keeper->fetch = fetch_start(keeper->fetcher, &request, on_reply, keeper);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    const struct view *view = ((const struct view_keeper *)arg)->view;
    if (!view)
        return;
    text_add_format(found, "mode %s, entries: %zu, keys: %zu", view->service->audits ? "audit" : "enforce",
                    view->service->entry_count, view->keys.count);
    if (view->problem)
        strings_add(notes, view->problem);
}

struct view_keeper *view_keeper_new(struct loop *loop, const struct view_options *options,
                                    struct error *error)
{
    struct view_keeper *keeper = memory_new(1, sizeof *keeper);
    keeper->service = options->service;
    keeper->identity_file = options->identity_file;
    keeper->on_view = options->on_view;
    keeper->arg = options->arg;
    OWNED_STRING path = string_format("/services/%s/view", options->service);
    OWNED_STRING url = url_join(options->issuer_url, path);
    struct fetcher_options connection = { .tls.ca_file = options->ca_file,
                                          .ca_setting = "OAUTH_CA_FILE",
                                          .keeps_connections = true };
    if (!url_parse(url, &keeper->url, error) || !(keeper->fetcher = fetcher_new(loop, &connection, error))) {
        view_keeper_free(keeper);
        return NULL;
    }
    /* As for a key store, a failure never slows the reads down, and a waiter may force one a second. */
    struct dependency_policy policy = policy_for_key_store(options->backoff, REFRESH_MS);
    policy.permanent_is_fatal = false;
    policy.defer_forced = true;
    keeper->dependency = dependency_new(loop, &(struct dependency_options){ .kind = KIND_GUARD,
                                                                            .name = options->service,
                                                                            .peer = keeper->url.shown,
                                                                            .gates_readiness = true,
                                                                            .policy = policy,
                                                                            .attempt = ask,
                                                                            .describe = describe,
                                                                            .arg = keeper });
    return keeper;
}

void view_keeper_free(struct view_keeper *keeper)
{
    if (!keeper)
        return;
    dependency_free(keeper->dependency);
    fetch_cancel(keeper->fetch);
    fetcher_free(keeper->fetcher);
    replace_view(keeper, NULL, "");
    text_free(&keeper->identity);
    url_free(&keeper->url);
    memory_free(keeper);
}
