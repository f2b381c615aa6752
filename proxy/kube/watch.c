#include "kube/watch.h"

#include <sys/param.h>

enum {
    PAGE_SIZE = 500,
    SMALL_PAGE_SIZE = 50, /* after a list that broke off, as one of huge objects may */
    MAX_PAGES = 10000,
    /* A watch that lasts its time confirms the set, and one that overstays has gone silent. */
    WATCH_S = 30,
    TRIAL_WATCH_S = 2, /* until one has gone well, so that a recovery shows soon */
    OVERSTAY_MS = 5000,
    SHORTEST_WATCH_MS = 1000,
    PAUSE_MS = 250, /* after one that was shorter */
    MAX_BACKOFF_MS = 5000,
};

struct kube_watch {
    struct kube_client *client;
    struct kube_watch_options options;
    struct dependency *dependency;
    char *version; /* to watch from; NULL while a list is needed */
    bool listed;   /* ever */
    bool broken;   /* the last request failed, and nothing has come since */
    bool wants_list;
    bool proven;              /* the last attempt was a watch that went well */
    unsigned fruitless_lists; /* since a watch last went well */
    unsigned page_size;
    struct instant confirmed;

    /* Of the attempt under way. */
    struct instant started;
    unsigned pages;
    char *list_version;
    struct url url;
    struct fetch *fetch;
    struct event_reader *reader;
    bool heard;
    bool unreadable;
    long error_code;      /* of an ERROR event; 0 if there was none */
    int64_t error_wait_s; /* its retryAfterSeconds */
};

struct dependency *kube_watch_dependency(const struct kube_watch *watch)
{
    return watch->dependency;
}

int64_t kube_watch_age_ms(const struct kube_watch *watch)
{
    return watch->listed ? instant_elapsed_ms(watch->confirmed, instant_now()) : 0;
}

/* How things stand while the API server answers. */
static struct attempt_result verdict(struct kube_watch *watch, struct error *error)
{
    const struct kube_watch_options *options = &watch->options;
    if (options->is_usable && !options->is_usable(options->arg, error))
        return (struct attempt_result){ .outcome = OUTCOME_TRANSIENT, .error = error->text };
    return (struct attempt_result){
        .outcome = OUTCOME_OK,
        .refresh_ms = kube_loop(watch->client)->single_attempt ? 0 : 1,
        .valid_ms = options->never_expires ? 0 : MAX(KUBE_WATCH_MAX_AGE_MS - kube_watch_age_ms(watch), 1),
    };
}

static void finish(struct kube_watch *watch, const struct attempt_result *result)
{
    watch->fetch = NULL;
    event_reader_free(watch->reader);
    watch->reader = NULL;
    dependency_finish(watch->dependency, result);
}

static void give_up(struct kube_watch *watch, struct attempt_result result)
{
    watch->broken = true;
    watch->proven = false;
    finish(watch, &result);
}

void kube_watch_relist(struct kube_watch *watch)
{
    watch->wants_list = true;
}

void kube_watch_recheck(struct kube_watch *watch)
{
    if (!watch->version || watch->broken)
        return;
    struct error error;
    struct attempt_result result = verdict(watch, &error);
    dependency_observe(watch->dependency, &result);
}

static void note_error(struct kube_watch *watch, json_object *status)
{
    int64_t code = 0;
    watch->error_code = json_integer(json_member(status, "code"), &code) && code > 0 ? code : 500;
    (void)!json_integer(json_member(json_member(status, "details"), "retryAfterSeconds"),
                        &watch->error_wait_s);
}

static void on_event(enum kube_event event, const struct kube_item *item, void *arg)
{
    struct kube_watch *watch = arg;
    const struct kube_watch_options *options = &watch->options;
    bool wanted = *item->name && (!options->objects.name || same_string(item->name, options->objects.name));
    if (event == KUBE_ITEM) {
        if (wanted)
            options->on_listed(item, options->arg);
    } else if (event == KUBE_PAGE_END) {
        if (!watch->list_version)
            watch->list_version = string_copy(item->version);
    } else if (event == KUBE_ERROR) {
        note_error(watch, item->object);
    } else if (!watch->error_code) {
        if (*item->version) {
            memory_free(watch->version);
            watch->version = string_copy(item->version);
        }
        watch->heard = true;
        watch->broken = false;
        watch->confirmed = instant_now();
        if (wanted && event != KUBE_BOOKMARK)
            options->on_change(item, event == KUBE_DELETED, options->arg);
    }
}

static bool on_bytes(const char *bytes, size_t count, void *arg)
{
    struct kube_watch *watch = arg;
    watch->unreadable = !event_reader_feed(watch->reader, bytes, count);
    if (watch->unreadable || watch->error_code)
        return false;
    if (watch->heard)
        kube_watch_recheck(watch);
    return true;
}

static void start_request(struct kube_watch *watch, const char *query, int64_t timeout_ms, fetch_done *done)
{
    event_reader_free(watch->reader);
    watch->reader = event_reader_new(!watch->version, watch->options.max_object_size, on_event, watch);
    struct fetch_request request = { .timeout_ms = timeout_ms, .stream = on_bytes };
    struct error error;
    watch->fetch = kube_fetch_collection(watch->client, &watch->options.objects, query, &watch->url, request,
                                         done, watch, &error);
    if (!watch->fetch)
        give_up(watch, (struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error.text });
}

static struct attempt_result failure_of(struct kube_watch *watch, const char *verb,
                                        struct fetch_result *result)
{
    const struct kube_object *objects = &watch->options.objects;
    OWNED_STRING name = kube_describe(watch->client, objects);
    long code = watch->error_code ? watch->error_code : result->status;
    if (watch->unreadable) {
        error_set(&result->error, "the reply of %s is not a %s of %s; check KUBERNETES_SERVICE_HOST",
                  watch->url.shown, verb, name);
        return (struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = result->error.text };
    }
    if (code == 410 || (code == 504 && watch->version))
        error_set(&result->error, "the API server does not have our version of %s; we start a new list",
                  name);
    else if (watch->error_code)
        error_set(&result->error, "the API server ended the watch of %s with the error %ld", name, code);
    else if (code == 200)
        error_set(&result->error, "the %s of %s ended early; check what stands between us and the API server",
                  verb, name);
    else {
        if (code == 404)
            error_set(&result->error, "the API server has no %s; %s", objects->resource,
                      objects->name ? "check KUBERNETES_SERVICE_HOST"
                                    : "install their CustomResourceDefinition");
        return kube_explain(watch->client, objects, verb, "list and watch", result);
    }
    return (struct attempt_result){ .outcome = OUTCOME_TRANSIENT,
                                    .error = result->error.text,
                                    .retry_after_ms = watch->error_wait_s * 1000 };
}

static void request_page(struct kube_watch *watch, const char *token);

static void on_page(struct fetch_result *result, void *arg)
{
    struct kube_watch *watch = arg;
    if (result->outcome != OUTCOME_OK || !event_reader_is_whole(watch->reader) ||
        ++watch->pages > MAX_PAGES) {
        if (result->status == 0 ? !result->unsent : result->status == 200 || result->status == 504)
            watch->page_size = SMALL_PAGE_SIZE;
        give_up(watch, failure_of(watch, "list", result));
        return;
    }
    if (*event_reader_continue(watch->reader)) {
        request_page(watch, event_reader_continue(watch->reader));
        return;
    }
    watch->fetch = NULL;
    watch->listed = true;
    watch->broken = false;
    watch->fruitless_lists++;
    watch->page_size = PAGE_SIZE;
    watch->confirmed = watch->started;
    watch->options.on_list_end(watch->options.arg);
    watch->version = string_copy(watch->list_version);
    struct error error;
    struct attempt_result end = verdict(watch, &error);
    finish(watch, &end);
}

static char *query_with(const char *start, const char *value)
{
    char *escaped = must_have(curl_easy_escape(NULL, value, 0));
    char *query = string_join(start, escaped);
    curl_free(escaped);
    return query;
}

/* It names no version, so the API server answers with the latest, never from a cache that lags. */
static void request_page(struct kube_watch *watch, const char *token)
{
    OWNED_STRING limit = string_format("limit=%u%s", watch->page_size, *token ? "&continue=" : "");
    OWNED_STRING query = query_with(limit, token);
    start_request(watch, query, ATTEMPT_TIMEOUT_MS, on_page);
}

/* 410 is for a version that is too old, and 504 for one that is too new, as after etcd was restored. */
static bool needs_list(const struct kube_watch *watch, long status)
{
    long code = watch->error_code ? watch->error_code : status;
    return watch->unreadable || code == 400 || code == 404 || code == 410 || code == 504 ||
           (watch->error_code && code != 429);
}

static void on_watch_end(struct fetch_result *result, void *arg)
{
    struct kube_watch *watch = arg;
    watch->fetch = NULL;
    bool lasted = clock_monotonic_ms() - watch->started.monotonic_ms >= SHORTEST_WATCH_MS;
    bool clean = result->outcome == OUTCOME_OK && !watch->error_code && event_reader_is_whole(watch->reader);
    if (!clean || !(lasted || watch->heard)) {
        struct attempt_result failure = failure_of(watch, "watch", result);
        if (needs_list(watch, result->status)) {
            string_release(&watch->version);
            /* Each list succeeds, and so resets the backoff. */
            failure.retry_after_ms =
                MAX(failure.retry_after_ms, ((int64_t)watch->fruitless_lists - 1) * 1000);
        }
        give_up(watch, failure);
        return;
    }
    if (clean && lasted)
        watch->confirmed = instant_now();
    watch->broken = false;
    watch->fruitless_lists = 0;
    struct error error;
    struct attempt_result end = verdict(watch, &error);
    watch->proven = true;
    if (!lasted)
        end.refresh_ms = PAUSE_MS;
    finish(watch, &end);
}

static void attempt(void *arg)
{
    struct kube_watch *watch = arg;
    watch->started = instant_now();
    watch->heard = watch->unreadable = false;
    watch->error_code = watch->error_wait_s = 0;
    if (!watch->version || watch->wants_list) {
        watch->wants_list = false;
        string_release(&watch->version);
        watch->pages = 0;
        string_release(&watch->list_version);
        watch->options.on_list_begin(watch->options.arg);
        request_page(watch, "");
        return;
    }
    int64_t seconds = watch->proven ? with_jitter(WATCH_S) : TRIAL_WATCH_S;
    OWNED_STRING start =
        string_format("watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=", (int)seconds);
    OWNED_STRING query = query_with(start, watch->version);
    start_request(watch, query, seconds * 1000 + OVERSTAY_MS, on_watch_end);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    const struct kube_watch *watch = arg;
    watch->options.describe(watch->options.arg, found, notes);
}

struct kube_watch *kube_watch_new(struct kube_client *client, const struct kube_watch_options *options)
{
    struct kube_watch *watch = memory_new(1, sizeof *watch);
    *watch = (struct kube_watch){ .client = client, .options = *options, .page_size = PAGE_SIZE };
    struct dependency_options dependency = { .kind = options->kind,
                                             .name = options->name,
                                             .peer = "the API server",
                                             .gates_readiness = options->gates_readiness,
                                             .policy = policy_for_key_store(options->backoff, MAX_BACKOFF_MS),
                                             .attempt = attempt,
                                             .describe = options->describe ? describe : NULL,
                                             .arg = watch };
    watch->dependency = dependency_new(kube_loop(client), &dependency);
    return watch;
}

void kube_watch_free(struct kube_watch *watch)
{
    if (!watch)
        return;
    fetch_cancel(watch->fetch);
    dependency_free(watch->dependency);
    event_reader_free(watch->reader);
    url_free(&watch->url);
    memory_free(watch->version);
    memory_free(watch->list_version);
    memory_free(watch);
}
