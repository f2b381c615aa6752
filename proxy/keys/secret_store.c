/* A key store in a Kubernetes Secret. */
#include "base/clock.h"
#include "base/json_write.h"
#include "jose/base64url.h"
#include "keys/key_store.h"
#include "kube/client.h"

#define REVOKED_ANNOTATION "token-issuer-proxy/revoked-at"

enum { NEW_FOR_S = 5 * 60 };

static const char *const entries[] = { [STORE_OF_KEYS] = "keys.json", [STORE_OF_CA] = "ca.json" };

struct secret_store {
    struct key_store store;
    struct kube_client *client;
    struct kube_object secret;
    char *resource_version; /* of the last read */
    int64_t revoked_at;     /* the same */
};

static int64_t time_in(json_object *object, const char *name)
{
    const char *text = json_string_member(object, name);
    int64_t time = 0;
    return text && timestamp_parse(text, &time) ? time : 0;
}

/* The API server notes who last wrote each field, by the name in our User-Agent. A backup tool may restore
 * that note too, which is then older than the Secret. */
static enum restore_risk risk_of(json_object *metadata, const char *entry)
{
    OWNED_STRING field = string_join("f:", entry);
    int64_t lately = clock_unix_seconds() - NEW_FOR_S;
    int64_t created_at = time_in(metadata, "creationTimestamp");
    json_object *writers = json_member(metadata, "managedFields");
    for (size_t i = 0; i < json_array_length(writers); i++) {
        json_object *writer = json_object_array_get_idx(writers, i);
        int64_t written_at = time_in(writer, "time");
        bool ours = same_string(json_string_member(writer, "manager"), "token-issuer-proxy");
        if (json_has(json_member(json_member(writer, "fieldsV1"), "f:data"), field) &&
            (written_at < created_at ? created_at >= lately : !ours && written_at >= lately))
            return RISK_RESTORED;
    }
    return created_at >= lately ? RISK_NONE : RISK_EMPTIED;
}

/* For a patch, and for a read that failed. */
static void report(const struct kube_reply *reply, void *arg)
{
    struct key_store *store = arg;
    struct store_result result = { .attempt = reply->attempt, .conflict = reply->status == 409 };
    OWNED_STRING missing = string_format(
        "%s does not exist; create it empty, with `kubectl create secret generic NAME`", store->name);
    if (reply->status == 404)
        result.attempt.error = missing;
    store->done(&result, store->arg);
}

static void on_read(const struct kube_reply *reply, void *arg)
{
    struct secret_store *self = arg;
    if (!reply->object) {
        report(reply, self);
        return;
    }
    json_object *data = json_member(reply->object, "data");
    const char *entry = entries[self->store.use];
    json_object *value = json_member(data, entry);
    /* A Secret of the other use must not pass for an empty one. The parser says what it holds. */
    if (!value || same_string(json_string(value), ""))
        value = json_member(data, entries[self->store.use == STORE_OF_CA ? STORE_OF_KEYS : STORE_OF_CA]);
    OWNED_TEXT contents = { 0 };
    if (value && !(json_string(value) && base64_decode_any(json_string(value), &contents))) {
        OWNED_STRING error = string_format("%s in %s is not base64", entry, self->store.name);
        store_report(&self->store, OUTCOME_FIXABLE, error);
        return;
    }
    text_drop_byte_order_mark(&contents);
    json_object *metadata = json_member(reply->object, "metadata");
    memory_free(self->resource_version);
    self->resource_version = string_copy(json_string_member(metadata, "resourceVersion"));
    self->revoked_at = time_in(json_member(metadata, "annotations"), REVOKED_ANNOTATION);
    store_report_read(&self->store, &contents, self->revoked_at, risk_of(metadata, entry));
}

static void read_store(struct key_store *store)
{
    struct secret_store *self = (struct secret_store *)store;
    kube_get(self->client, &self->secret, on_read, self);
}

/* A patch keeps the labels that Helm needs. */
static void write_store(struct key_store *store, const char *contents, int64_t revoked_at)
{
    struct secret_store *self = (struct secret_store *)store;
    OWNED_TEXT patch = { 0 };
    if (contents) {
        text_add(&patch, "{\"metadata\":{");
        json_write_member(&patch, "resourceVersion", self->resource_version);
        if (revoked_at > self->revoked_at)
            text_add_format(&patch, ",\"annotations\":{\"" REVOKED_ANNOTATION "\":\"%s\"}",
                            timestamp_format(revoked_at).text);
        text_add_format(&patch, "},\"data\":{\"%s\":\"", entries[store->use]);
        base64_encode(contents, strlen(contents), &patch);
        text_add(&patch, "\"}}");
    }
    kube_patch(self->client, &self->secret, patch.data, report, self);
}

static void destroy(struct key_store *store)
{
    struct secret_store *self = (struct secret_store *)store;
    kube_client_free(self->client);
    memory_free(self->resource_version);
    memory_free(store->name);
    memory_free(self);
}

struct key_store *secret_store_new(struct loop *loop, enum store_use use,
                                   const struct cluster_options *cluster, const char *name,
                                   struct error *error)
{
    struct kube_client *client = kube_client_new(loop, cluster, error);
    if (!client)
        return NULL;
    struct secret_store *self = memory_new(1, sizeof *self);
    self->client = client;
    self->secret = (struct kube_object){ .kind = "Secret", .resource = "secrets", .name = name };
    self->store = (struct key_store){ .name = kube_describe(client, &self->secret),
                                      .use = use,
                                      .read = read_store,
                                      .write = write_store,
                                      .destroy = destroy };
    return &self->store;
}
