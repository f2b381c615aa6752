/* A key store in a Kubernetes Secret. No message repeats the API server's: that of a 422 quotes the keys. */
#include "base/clock.h"
#include "base/file.h"
#include "base/json_write.h"
#include "http_client/fetch.h"
#include "jose/base64url.h"
#include "keys/key_store.h"

#define DATA_KEY "keys.json"
#define REVOKED_ANNOTATION "token-issuer-proxy/revoked-at"

enum { TIMEOUT_MS = 5000, NEW_FOR_S = 5 * 60 };

struct secret_store {
    struct key_store store;
    struct cluster cluster;
    struct fetcher *fetcher;
    struct url url;
    struct url dry_run_url;
    char *resource_version; /* of the last read */
    int64_t revoked_at;     /* the same */
    struct fetch *fetch;
    struct text body;
};

/* Admission may refuse with any status, so only the API server's own words tell it from RBAC. */
static const char *admission_in(const struct text *status)
{
    static const char *const causes[][2] = {
        { "AdmissionPolicy '", "an admission policy (see `kubectl get validatingadmissionpolicies`)" },
        { "admission webhook ", "an admission webhook (see `kubectl get validatingwebhookconfigurations`)" },
        { "failed calling webhook ", "an admission webhook that does not answer" },
        { "exceeded quota: ", "admission by a ResourceQuota" },
        { "failed quota: ", "admission by a ResourceQuota" },
    };
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (strstr(text_string(status), causes[i][0]))
            return causes[i][1];
    return NULL;
}

/* Only a bad address or a TLS error is for good. Somebody can still fix whatever the server answers. */
static void report_failure(struct secret_store *self, struct fetch_result *result, const char *verb)
{
    const char *name = self->store.name;
    const char *admission = admission_in(&result->body);
    if (admission)
        error_set(&result->error,
                  "the change to %s is blocked by %s; have the cluster's operator exempt that Secret", name,
                  admission);
    else if (result->status == 401)
        error_set(&result->error,
                  "the API server refuses the token in %s; it must be for the API server's audience",
                  self->cluster.token_file);
    else if (result->status == 403)
        error_set(&result->error,
                  "we may not %s %s; bind a Role with get and patch on it to our service account", verb,
                  name);
    else if (result->status == 404)
        error_set(&result->error,
                  "%s does not exist; create it empty, with `kubectl create secret generic NAME`", name);
    else if (result->status == 422)
        error_set(&result->error, "the API server refuses the change to %s; it must not be immutable", name);
    bool answered = result->status != 0 || result->too_large;
    struct store_result failed = {
        .attempt = { .outcome =
                         answered && result->outcome == OUTCOME_PERMANENT ? OUTCOME_FIXABLE : result->outcome,
                     .error = result->error.text,
                     .retry_after_ms = result->retry_after_ms },
        .conflict = result->status == 409 && !admission,
    };
    self->store.done(&failed, self->store.arg);
}

/* NULL after a failure has been reported. Without a version a patch would be unconditional. */
static json_object *secret_in(struct secret_store *self, struct fetch_result *result, const char *verb)
{
    self->fetch = NULL;
    text_free(&self->body);
    if (result->outcome != OUTCOME_OK) {
        report_failure(self, result, verb);
        return NULL;
    }
    json_object *secret = fetch_result_json(result);
    const char *version = json_string_member(json_member(secret, "metadata"), "resourceVersion");
    if (version && *version && same_string(json_string_member(secret, "kind"), "Secret"))
        return secret;
    json_release(&secret);
    error_set(&result->error, "the reply of %s is not a Secret; check KUBERNETES_SERVICE_HOST",
              result->url->shown);
    store_fail(&self->store, result->outcome == OUTCOME_TRANSIENT ? OUTCOME_TRANSIENT : OUTCOME_FIXABLE,
               &result->error);
    return NULL;
}

static int64_t time_in(json_object *object, const char *name)
{
    const char *text = json_string_member(object, name);
    int64_t time = 0;
    return text && timestamp_parse(text, &time) ? time : 0;
}

/* The API server notes who last wrote each field, by the name in our User-Agent. A backup tool may restore
 * that note too, which is then older than the Secret. */
static enum caution caution_for(json_object *metadata)
{
    int64_t lately = clock_unix_seconds() - NEW_FOR_S;
    int64_t created_at = time_in(metadata, "creationTimestamp");
    json_object *writers = json_member(metadata, "managedFields");
    for (size_t i = 0; i < json_array_length(writers); i++) {
        json_object *writer = json_object_array_get_idx(writers, i);
        int64_t written_at = time_in(writer, "time");
        bool ours = same_string(json_string_member(writer, "manager"), "token-issuer-proxy");
        if (json_has(json_member(json_member(writer, "fieldsV1"), "f:data"), "f:" DATA_KEY) &&
            (written_at < created_at ? created_at >= lately : !ours && written_at >= lately))
            return CAUTION_NO_USE;
    }
    return created_at >= lately ? CAUTION_NONE : CAUTION_NO_WRITE;
}

static void on_read(struct fetch_result *result, void *arg)
{
    struct secret_store *self = arg;
    OWNED_JSON secret = secret_in(self, result, "get");
    if (!secret)
        return;
    json_object *value = json_member(json_member(secret, "data"), DATA_KEY);
    OWNED_TEXT contents = { 0 };
    if (value && !(json_string(value) && base64_decode_any(json_string(value), &contents))) {
        error_set(&result->error, DATA_KEY " in %s is not base64", self->store.name);
        store_fail(&self->store, OUTCOME_FIXABLE, &result->error);
        return;
    }
    text_drop_byte_order_mark(&contents);
    json_object *metadata = json_member(secret, "metadata");
    memory_free(self->resource_version);
    self->resource_version = string_copy(json_string_member(metadata, "resourceVersion"));
    self->revoked_at = time_in(json_member(metadata, "annotations"), REVOKED_ANNOTATION);
    self->store.done(&(struct store_result){ .attempt.outcome = OUTCOME_OK,
                                             .contents = &contents,
                                             .revoked_at = self->revoked_at,
                                             .caution = caution_for(metadata) },
                     self->store.arg);
}

static void on_patched(struct fetch_result *result, void *arg)
{
    struct secret_store *self = arg;
    OWNED_JSON secret = secret_in(self, result, "patch");
    if (secret)
        self->store.done(&(struct store_result){ .attempt.outcome = OUTCOME_OK }, self->store.arg);
}

/* With a body it is a merge patch, which keeps the labels that Helm needs. */
static void send_request(struct secret_store *self, const struct url *url, fetch_done *done)
{
    OWNED_TEXT token = { 0 };
    struct error error;
    if (!file_read_token(self->cluster.token_file, &token, &error)) {
        text_free(&self->body);
        error_set(&error, "%s" FIX_FOR_FILES, error.text);
        store_fail(&self->store, OUTCOME_FIXABLE, &error);
        return;
    }
    OWNED_STRING authorization = string_join("Authorization: Bearer ", token.data);
    const char *body = self->body.data;
    struct fetch_request request = {
        .url = url,
        .body = body,
        .method = body ? "PATCH" : NULL,
        .headers = { authorization, "Accept: application/json",
                     body ? "Content-Type: application/merge-patch+json" : NULL, "Expect:" },
        .timeout_ms = TIMEOUT_MS,
    };
    self->fetch = fetch_start(self->fetcher, &request, done, self);
}

static void read_store(struct key_store *store)
{
    struct secret_store *self = (struct secret_store *)store;
    send_request(self, &self->url, on_read);
}

static void write_store(struct key_store *store, const struct text *contents, int64_t revoked_at)
{
    struct secret_store *self = (struct secret_store *)store;
    text_add(&self->body, "{");
    if (contents) {
        text_add(&self->body, "\"metadata\":{");
        json_write_member(&self->body, "resourceVersion", self->resource_version);
        if (revoked_at > self->revoked_at)
            text_add_format(&self->body, ",\"annotations\":{\"" REVOKED_ANNOTATION "\":\"%s\"}",
                            timestamp_format(revoked_at).text);
        text_add(&self->body, "},\"data\":{\"" DATA_KEY "\":\"");
        base64_encode(contents->data, contents->length, &self->body);
        text_add(&self->body, "\"}");
    }
    text_add(&self->body, "}");
    send_request(self, contents ? &self->url : &self->dry_run_url, on_patched);
}

static void destroy(struct key_store *store)
{
    struct secret_store *self = (struct secret_store *)store;
    fetch_cancel(self->fetch);
    fetcher_free(self->fetcher);
    cluster_free(&self->cluster);
    url_free(&self->url);
    url_free(&self->dry_run_url);
    text_free(&self->body);
    memory_free(self->resource_version);
    memory_free(store->name);
    memory_free(self);
}

static bool locate(struct secret_store *self, struct loop *loop, const char *name, struct error *error)
{
    OWNED_STRING namespace = cluster_namespace(&self->cluster, error);
    if (!namespace)
        return false;
    self->store.name = string_format("the Secret %s/%s", namespace, name);
    OWNED_STRING url =
        string_format("%s/api/v1/namespaces/%s/secrets/%s", self->cluster.url, namespace, name);
    OWNED_STRING dry_run_url = string_join(url, "?dryRun=All");
    struct fetcher_options options = { .tls.ca_file = self->cluster.ca_file,
                                       .ca_setting = "ca.crt in KUBERNETES_CREDENTIALS_DIR" };
    self->fetcher = fetcher_new(loop, &options, error);
    return self->fetcher && url_parse(url, &self->url, error) &&
           url_parse(dry_run_url, &self->dry_run_url, error);
}

struct key_store *secret_store_new(struct loop *loop, const struct cluster_options *cluster, const char *name,
                                   struct error *error)
{
    struct secret_store *self = memory_new(1, sizeof *self);
    self->store = (struct key_store){ .read = read_store, .write = write_store, .destroy = destroy };
    if (cluster_locate(cluster, &self->cluster, error) && locate(self, loop, name, error))
        return &self->store;
    destroy(&self->store);
    return NULL;
}
