#include "issuers/issuer.h"

#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/redact.h"
#include "http_client/document.h"
#include "jose/jwks.h"

enum { MIN_REFRESH_MS = 60 * 1000, DEFAULT_REFRESH_MS = 5 * 60 * 1000, MAX_REFRESH_MS = 60 * 60 * 1000 };
enum { MAX_QUOTED = 250 };

/* The Kubernetes API server answers 406 unless each route's own type is among them. */
#define ACCEPT "application/json, application/jwk-set+json, */*;q=0.1"

struct issuer {
    const struct issuer_source *source;
    struct dependency *dependency;
    struct fetcher *own_fetcher;
    struct fetcher *fetcher;
    struct document_fetch job;
    struct watch *watch; /* of its jwks_file */
    int64_t deadline;
    char *discovered_jwks_url;
    int64_t discovered_at;
    int64_t refresh_ms;
    struct jwks keys;
    struct strings secrets; /* sent in the attempt under way */
    struct strings skipped; /* a line on each key of the last set that is of no use */
};

static char *quote(const struct issuer *issuer, const char *text, size_t limit)
{
    return string_redact(text, limit, issuer->secrets.items, issuer->secrets.count);
}

/* An error may quote a document, or name a URL that the server chose. */
static void finish_as(struct issuer *issuer, struct attempt_result result)
{
    OWNED_STRING error = result.outcome == OUTCOME_OK ? NULL : quote(issuer, result.error, ERROR_SIZE);
    result.error = error;
    strings_free(&issuer->secrets);
    dependency_finish(issuer->dependency, &result);
}

static void finish(struct issuer *issuer, enum outcome outcome, const struct error *error)
{
    finish_as(issuer, (struct attempt_result){ .outcome = outcome, .error = error->text });
}

/* An issuer with a CA of its own may be a Kubernetes API server. That refuses everyone while it starts, and
 * has no keys to serve unless its issuer is an https URL. */
static void finish_unfetched(struct issuer *issuer, const struct document *document)
{
    struct attempt_result result = document->result;
    struct error error;
    if (issuer->source->ca_file && (document->status == 401 || document->status == 403)) {
        result.outcome = OUTCOME_TRANSIENT;
    } else if (document->status == 404 && strstr(issuer->job.url.shown, API_SERVER_KEYS)) {
        error_set(&error,
                  "%s answered HTTP 404; a Kubernetes API server serves its keys only if its "
                  "--service-account-issuer is an https URL: set that, or give the keys in jwks_file",
                  issuer->job.url.shown);
        result.error = error.text;
    }
    finish_as(issuer, result);
}

static void get(struct issuer *issuer, const char *url, document_done *done)
{
    const char *token_file = issuer->source->bearer_token_file;
    OWNED_TEXT token = { 0 };
    struct error error;
    if (token_file && !file_read_token(token_file, &token, &error)) { /* afresh: the kubelet rotates it */
        finish(issuer, errno == ENODATA ? OUTCOME_TRANSIENT : OUTCOME_FIXABLE, &error);
        return;
    }
    if (token.data)
        strings_add(&issuer->secrets, token.data);
    secrets_add_from_url(&issuer->secrets, url);
    struct document_request request = { .url = url,
                                        .accept = ACCEPT,
                                        .bearer_token = token.data,
                                        .https_only = !issuer->source->allow_http,
                                        .deadline = issuer->deadline };
    document_get(&issuer->job, issuer->fetcher, &request, done, issuer);
}

int64_t issuer_refresh_delay(int64_t max_age_ms)
{
    if (max_age_ms < 0)
        return DEFAULT_REFRESH_MS;
    return max_age_ms < MIN_REFRESH_MS   ? MIN_REFRESH_MS
           : max_age_ms > MAX_REFRESH_MS ? MAX_REFRESH_MS
                                         : max_age_ms;
}

/* Once, and not at every refresh. */
static void report_skipped_keys(struct issuer *issuer, const struct strings *skipped)
{
    enum { MAX_LINES = 100 };
    OWNED_STRINGS lines = { 0 };
    for (size_t i = 0; i < skipped->count && i < MAX_LINES; i++)
        strings_take(&lines, quote(issuer, skipped->items[i], ERROR_SIZE));
    bool known = strings_same_set(&lines, &issuer->skipped);
    for (size_t i = 0; !known && i < lines.count; i++)
        LOG(LOG_LEVEL_INFO, "key skipped", LOG_STRING("issuer", issuer->source->url),
            LOG_STRING("key", lines.items[i]), LOG_NUMBER("skipped", skipped->count));
    strings_free(&issuer->skipped);
    strings_add_all(&issuer->skipped, &lines);
}

static bool accept_keys(struct issuer *issuer, json_object *document, const char *source, struct error *error)
{
    OWNED_JWKS keys = { 0 };
    OWNED_STRINGS skipped = { 0 };
    bool usable = jwks_parse(document, &keys, &skipped, error);
    report_skipped_keys(issuer, &skipped);
    bool withdrawn = !usable && jwks_is_well_formed(document) && issuer->keys.count > 0;
    if (withdrawn)
        LOG(LOG_LEVEL_WARN, "the issuer has withdrawn all its keys",
            LOG_STRING("issuer", issuer->source->url));
    if ((usable || withdrawn) && !jwks_equal(&issuer->keys, &keys)) {
        jwks_replace(&issuer->keys, &keys);
        loop_announce(issuer->dependency->loop, CHANGE_TRUST);
    }
    return usable || fail(error, "the key set %s: %s; check the issuer's keys and %s", source, error->text,
                          issuer->source->jwks_file ? "jwks_file" : "jwks_url");
}

static void on_keys(const struct document *document, void *arg)
{
    struct issuer *issuer = arg;
    struct error error;
    if (!document->json) {
        finish_unfetched(issuer, document);
    } else if (!accept_keys(issuer, document->json, issuer->job.url.shown, &error)) {
        finish(issuer, OUTCOME_PERMANENT, &error);
    } else {
        issuer->refresh_ms = issuer_refresh_delay(document->max_age_ms);
        finish_as(issuer, (struct attempt_result){ .outcome = OUTCOME_OK, .refresh_ms = issuer->refresh_ms });
    }
}

static enum outcome read_key_file(struct issuer *issuer, struct error *error)
{
    enum outcome outcome;
    OWNED_JSON document = document_read_file(issuer->source->jwks_file, &outcome, error);
    return document && !accept_keys(issuer, document, issuer->source->jwks_file, error) ? OUTCOME_PERMANENT
                                                                                        : outcome;
}

static bool on_key_file_changed(void *arg, struct error *error)
{
    struct issuer *issuer = arg;
    bool had_keys = issuer->keys.count > 0;
    enum outcome outcome = read_key_file(issuer, error);
    bool withdrawn = had_keys && issuer->keys.count == 0;
    if (outcome != OUTCOME_OK && !withdrawn)
        return false;
    dependency_observe(issuer->dependency, &(struct attempt_result){
                                               .outcome = outcome, .error = withdrawn ? error->text : NULL });
    return true;
}

static void on_discovery(const struct document *document, void *arg)
{
    struct issuer *issuer = arg;
    const char *named = json_string_member(document->json, "issuer");
    const char *jwks_url = json_string_member(document->json, "jwks_uri");
    OWNED_URL parsed = { 0 };
    struct error error;
    if (!document->json) {
        finish_unfetched(issuer, document);
    } else if (!named || !jwks_url) {
        error_set(&error, "%s lacks \"issuer\" or \"jwks_uri\"; check the url", issuer->job.url.shown);
        finish(issuer, OUTCOME_PERMANENT, &error);
    } else if (!same_string(named, issuer->source->url)) { /* OpenID Connect Discovery section 4.3 */
        OWNED_STRING quoted = quote(issuer, named, MAX_QUOTED);
        error_set(&error,
                  "the trust file says \"%.250s\" but the discovery document says \"%s\"; they must "
                  "match exactly",
                  issuer->source->url, quoted);
        finish(issuer, OUTCOME_PERMANENT, &error);
    } else if (!url_parse_foreign(jwks_url, &parsed, &error)) {
        error_set(&error, "%s has a bad \"jwks_uri\": %s; fix it, or set jwks_url", issuer->job.url.shown,
                  error.text);
        finish(issuer, OUTCOME_PERMANENT, &error);
    } else {
        memory_free(issuer->discovered_jwks_url);
        issuer->discovered_jwks_url = string_copy(jwks_url);
        issuer->discovered_at = clock_monotonic_ms();
        get(issuer, jwks_url, on_keys);
    }
}

/* An unknown kid needs the keys alone. But each such fetch puts the timer off, so a steady stream of them
 * would hide for ever that the keys have moved. */
static bool may_skip_discovery(const struct issuer *issuer)
{
    const struct dependency_machine *machine = &issuer->dependency->machine;
    return machine->forced && machine_state(machine) == DEPENDENCY_READY &&
           clock_monotonic_ms() - issuer->discovered_at < issuer->refresh_ms;
}

static void attempt(void *arg)
{
    struct issuer *issuer = arg;
    const struct issuer_source *source = issuer->source;
    issuer->deadline = clock_monotonic_ms() + ATTEMPT_TIMEOUT_MS;
    if (source->jwks_file) {
        struct error error = { "" };
        finish(issuer, read_key_file(issuer, &error), &error);
    } else if (source->jwks_url) {
        get(issuer, source->jwks_url, on_keys);
    } else if (may_skip_discovery(issuer)) {
        get(issuer, issuer->discovered_jwks_url, on_keys);
    } else {
        OWNED_STRING usual = url_join(source->url, DISCOVERY_PATH);
        get(issuer, source->discovery_url ? source->discovery_url : usual, on_discovery);
    }
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    const struct issuer *issuer = arg;
    text_add_format(found, "usable keys: %zu", issuer->keys.count);
    for (size_t i = 0; i < issuer->skipped.count; i++)
        strings_take(notes, string_join("skipped ", issuer->skipped.items[i]));
}

struct issuer *issuer_new(const struct issuer_source *source, const struct issuer_options *options,
                          struct error *error)
{
    struct loop *loop = options->loop;
    struct fetcher_options fetcher_options = { .tls.ca_file = source->ca_file };
    struct fetcher *own_fetcher = NULL;
    if (source->ca_file && !(own_fetcher = fetcher_new(loop, &fetcher_options, error)))
        return NULL;
    struct issuer *issuer = memory_new(1, sizeof *issuer);
    issuer->source = source;
    issuer->own_fetcher = own_fetcher;
    issuer->fetcher = own_fetcher ? own_fetcher : options->public_fetcher;

    if (source->jwks_file)
        issuer->watch = watch_new(loop->watcher, source->jwks_file, on_key_file_changed, issuer);
    bool required = source->resolve == RESOLVE_REQUIRED;
    struct backoff backoff = required ? options->required_backoff : options->optional_backoff;
    struct dependency_options dependency_options = { .kind = KIND_ISSUER,
                                                     .name = source->url,
                                                     .gates_readiness = required,
                                                     .policy = policy_for_issuer(source->resolve, backoff,
                                                                                 source->attempts),
                                                     .attempt = attempt,
                                                     .describe = describe,
                                                     .arg = issuer };
    if (!options->may_end_process) {
        dependency_options.policy.max_attempts = 0;
        dependency_options.policy.permanent_is_fatal = false;
    }
    issuer->dependency = dependency_new(loop, &dependency_options);
    return issuer;
}

void issuer_free(struct issuer *issuer)
{
    if (!issuer)
        return;
    dependency_free(issuer->dependency);
    document_cancel(&issuer->job);
    watch_free(issuer->watch);
    fetcher_free(issuer->own_fetcher);
    jwks_free(&issuer->keys);
    strings_free(&issuer->skipped);
    strings_free(&issuer->secrets);
    memory_free(issuer->discovered_jwks_url);
    memory_free(issuer);
}

/* The pod's API server stays the same when its tokens get another `iss`, and may be down just then. */
bool issuer_serves(const struct issuer *issuer, const struct issuer_source *source)
{
    const struct issuer_source *a = issuer->source;
    const struct issuer_source *b = source;
    return a->in_cluster == b->in_cluster && (a->in_cluster || same_string(a->url, b->url)) &&
           same_string(a->discovery_url, b->discovery_url) && same_string(a->jwks_url, b->jwks_url) &&
           same_string(a->jwks_file, b->jwks_file) && same_string(a->ca_file, b->ca_file) &&
           same_string(a->bearer_token_file, b->bearer_token_file) && a->allow_http == b->allow_http &&
           a->resolve == b->resolve && a->attempts == b->attempts;
}

void issuer_adopt(struct issuer *issuer, const struct issuer_source *source)
{
    issuer->source = source;
    memory_free(issuer->dependency->name);
    issuer->dependency->name = string_copy(source->url);
}

struct dependency *issuer_dependency(const struct issuer *issuer)
{
    return issuer->dependency;
}

const struct jwks *issuer_keys(const struct issuer *issuer)
{
    return dependency_usable(issuer->dependency) ? &issuer->keys : NULL;
}
