#include "metadata/metadata.h"

#include "base/clock.h"
#include "base/json_write.h"
#include "base/log.h"
#include "base/redact.h"
#include "http_client/document.h"

struct metadata {
    struct metadata_options options;
    struct dependency *dependency;
    struct fetcher *fetcher;
    struct document_fetch job;
    struct watch *watch;
    struct service service;
};

static bool accept_document(struct metadata *metadata, json_object *document, const char *source,
                            struct error *error)
{
    /* The list's order changes with each start of api-keys, so the first choice is kept by its id. */
    struct service_choice choice = metadata->options.choice;
    bool first = !metadata->service.id;
    if (!first)
        choice = (struct service_choice){ .wanted = metadata->service.id, .pinned = true };
    struct service service;
    if (!service_select(document, &choice, &service, error))
        return fail(error, "%s: %s", source, error->text);
    if (first)
        LOG(service.guessed ? LOG_LEVEL_WARN : LOG_LEVEL_INFO,
            service.guessed ? "took the first of several services; set SERVICE_METADATA_SELECT"
                            : "service selected",
            LOG_STRING("service_id", service.id), LOG_STRING("service_name", service.name));
    if (!strings_same_set(&metadata->service.audience_ids, &service.audience_ids))
        loop_announce(metadata->dependency->loop, CHANGE_TRUST);
    service_free(&metadata->service);
    metadata->service = service;
    return true;
}

static void on_document(const struct document *document, void *arg)
{
    struct metadata *metadata = arg;
    struct error error;
    struct attempt_result result = document->result;
    if (document->json && !accept_document(metadata, document->json, metadata->job.url.shown, &error))
        result = (struct attempt_result){ .outcome = OUTCOME_PERMANENT, .error = error.text };
    OWNED_STRINGS secrets = { 0 };
    secrets_add_from_url(&secrets, metadata->options.url);
    OWNED_STRING redacted = string_redact(result.outcome == OUTCOME_OK ? "" : result.error, ERROR_SIZE,
                                          secrets.items, secrets.count);
    result.error = redacted;
    dependency_finish(metadata->dependency, &result);
}

static enum outcome read_file(struct metadata *metadata, struct error *error)
{
    enum outcome outcome;
    OWNED_JSON document = document_read_file(metadata->options.file, &outcome, error);
    return document && !accept_document(metadata, document, metadata->options.file, error) ? OUTCOME_PERMANENT
                                                                                           : outcome;
}

static enum outcome take_audiences(struct metadata *metadata, struct error *error)
{
    const struct strings *audiences = metadata->options.audiences;
    OWNED_TEXT text = { 0 };
    text_add(&text, "{");
    json_write_member(&text, "service_id", audiences->items[0]);
    json_write_list_member(&text, "audience_service_ids", audiences);
    text_add(&text, "}");
    OWNED_JSON document = json_parse_object(&text, NULL, error);
    return document && accept_document(metadata, document, "the built-in metadata", error)
               ? OUTCOME_OK
               : OUTCOME_PERMANENT;
}

static void attempt(void *arg)
{
    struct metadata *metadata = arg;
    if (metadata->options.url) {
        struct document_request request = { .url = metadata->options.url,
                                            .accept = "application/json",
                                            .deadline = clock_monotonic_ms() + ATTEMPT_TIMEOUT_MS };
        document_get(&metadata->job, metadata->fetcher, &request, on_document, metadata);
        return;
    }
    struct error error;
    enum outcome outcome = (metadata->options.file ? read_file : take_audiences)(metadata, &error);
    dependency_finish(metadata->dependency,
                      &(struct attempt_result){ .outcome = outcome, .error = error.text });
}

static bool on_file_changed(void *arg, struct error *error)
{
    struct metadata *metadata = arg;
    if (read_file(metadata, error) != OUTCOME_OK)
        return false;
    dependency_observe(metadata->dependency, &(struct attempt_result){ .outcome = OUTCOME_OK });
    return true;
}

static void describe(void *metadata, struct text *found, struct strings *notes)
{
    (void)notes;
    text_add_format(found, "service %s", metadata_service(metadata) ? metadata_service(metadata)->id : "");
}

struct metadata *metadata_new(struct loop *loop, const struct metadata_options *options, struct error *error)
{
    struct fetcher_options fetcher_options = { .tls.ca_file = options->ca_file,
                                               .ca_setting = "SERVICE_METADATA_CA_FILE" };
    struct fetcher *fetcher = NULL;
    if (options->url && !(fetcher = fetcher_new(loop, &fetcher_options, error)))
        return NULL;
    struct metadata *metadata = memory_new(1, sizeof *metadata);
    metadata->options = *options;
    metadata->fetcher = fetcher;
    if (options->file)
        metadata->watch = watch_new(loop->watcher, options->file, on_file_changed, metadata);
    struct dependency_options dependency_options = {
        .kind = KIND_METADATA,
        .name = "metadata",
        .peer = options->url ? "SERVICE_METADATA_URL" : NULL,
        .gates_readiness = true,
        .policy = policy_for_metadata(options->backoff, options->refresh_ms),
        .attempt = attempt,
        .describe = describe,
        .arg = metadata,
    };
    metadata->dependency = dependency_new(loop, &dependency_options);
    return metadata;
}

void metadata_free(struct metadata *metadata)
{
    if (!metadata)
        return;
    dependency_free(metadata->dependency);
    document_cancel(&metadata->job);
    fetcher_free(metadata->fetcher);
    watch_free(metadata->watch);
    service_free(&metadata->service);
    memory_free(metadata);
}

const struct service *metadata_service(const struct metadata *metadata)
{
    static char nothing[] = "";
    static const struct service none = { .id = nothing, .has_audience_ids = true };
    if (!metadata)
        return &none;
    return metadata->service.id ? &metadata->service : NULL;
}
