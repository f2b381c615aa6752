#include "kube/client.h"

enum { TIMEOUT_MS = 5000 };

struct kube_client {
    struct cluster cluster;
    char *namespace;
    struct fetcher *fetcher;

    /* Of the request under way. */
    const struct kube_object *object;
    struct url url;
    char *body;
    struct fetch *fetch;
    kube_done *done;
    void *arg;
};

char *kube_describe(const struct kube_client *client, const struct kube_object *object)
{
    return string_format("the %s %s/%s", object->kind, client->namespace, object->name);
}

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

/* Puts the cause and its fix in the result's error. Returns the status, unless admission chose it. */
static long read_refusal(const struct kube_client *client, struct fetch_result *result)
{
    OWNED_STRING name = kube_describe(client, client->object);
    const char *admission = admission_in(&result->body);
    if (admission)
        error_set(&result->error,
                  "the change to %s is blocked by %s; have the cluster's operator exempt that %s", name,
                  admission, client->object->kind);
    else if (result->status == 401)
        error_set(&result->error,
                  "the API server refuses the token in %s; it must be for the API server's audience",
                  client->cluster.token_file);
    else if (result->status == 403)
        error_set(&result->error,
                  "we may not %s %s; bind a Role with get and patch on it to our service account",
                  client->body ? "patch" : "get", name);
    else if (result->status == 422)
        error_set(&result->error, "the API server refuses the change to %s; it must not be immutable", name);
    return admission ? 0 : result->status;
}

/* Without a version, a patch that follows would be unconditional. */
static json_object *read_object(const char *kind, struct fetch_result *result)
{
    json_object *object = fetch_result_json(result);
    const char *version = json_string_member(json_member(object, "metadata"), "resourceVersion");
    if (version && *version && same_string(json_string_member(object, "kind"), kind))
        return object;
    json_release(&object);
    if (result->outcome != OUTCOME_TRANSIENT)
        result->outcome = OUTCOME_FIXABLE;
    error_set(&result->error, "the reply of %s is not a %s; check KUBERNETES_SERVICE_HOST",
              result->url->shown, kind);
    return NULL;
}

static void on_reply(struct fetch_result *result, void *arg)
{
    struct kube_client *client = arg;
    long status = result->outcome == OUTCOME_OK ? 0 : read_refusal(client, result);
    OWNED_JSON object = result->outcome == OUTCOME_OK ? read_object(client->object->kind, result) : NULL;
    /* Only a bad address or a TLS error is for good. Somebody can still fix whatever the server answers. */
    if (result->outcome == OUTCOME_PERMANENT && (result->status != 0 || result->too_large))
        result->outcome = OUTCOME_FIXABLE;
    struct attempt_result attempt = { .outcome = result->outcome,
                                      .error = result->error.text,
                                      .retry_after_ms = result->retry_after_ms };
    client->fetch = NULL;
    string_release(&client->body);
    client->done(&(struct kube_reply){ object, attempt, status }, client->arg);
}

static void send_request(struct kube_client *client, const struct kube_object *object, const char *query,
                         const char *body, kube_done *done, void *arg)
{
    OWNED_STRING url = string_format("%s/api/v1/namespaces/%s/%s/%s%s", client->cluster.url,
                                     client->namespace, object->resource, object->name, query);
    OWNED_TEXT token = { 0 };
    struct error error;
    url_free(&client->url);
    if (!url_parse(url, &client->url, &error) || !cluster_token(&client->cluster, &token, &error)) {
        done(&(struct kube_reply){ .attempt = { .outcome = OUTCOME_FIXABLE, .error = error.text } }, arg);
        return;
    }
    client->object = object;
    client->body = string_copy(body);
    client->done = done;
    client->arg = arg;
    OWNED_STRING authorization = string_join("Authorization: Bearer ", token.data);
    struct fetch_request request = {
        .url = &client->url,
        .body = client->body,
        .method = body ? "PATCH" : NULL,
        .headers = { authorization, "Accept: application/json",
                     body ? "Content-Type: application/merge-patch+json" : NULL, "Expect:" },
        .timeout_ms = TIMEOUT_MS,
    };
    client->fetch = fetch_start(client->fetcher, &request, on_reply, client);
}

void kube_get(struct kube_client *client, const struct kube_object *object, kube_done *done, void *arg)
{
    send_request(client, object, "", NULL, done, arg);
}

void kube_patch(struct kube_client *client, const struct kube_object *object, const char *patch,
                kube_done *done, void *arg)
{
    send_request(client, object, patch ? "" : "?dryRun=All", patch ? patch : "{}", done, arg);
}

void kube_client_free(struct kube_client *client)
{
    fetch_cancel(client->fetch);
    fetcher_free(client->fetcher);
    cluster_free(&client->cluster);
    url_free(&client->url);
    memory_free(client->body);
    memory_free(client->namespace);
    memory_free(client);
}

struct kube_client *kube_client_new(struct loop *loop, const struct cluster_options *options,
                                    struct error *error)
{
    struct kube_client *client = memory_new(1, sizeof *client);
    if (cluster_locate(options, &client->cluster, error))
        client->namespace = cluster_namespace(&client->cluster, error);
    struct fetcher_options connection = { .tls.ca_file = client->cluster.ca_file,
                                          .ca_setting = "ca.crt in KUBERNETES_CREDENTIALS_DIR" };
    client->fetcher = client->namespace ? fetcher_new(loop, &connection, error) : NULL;
    if (client->fetcher)
        return client;
    kube_client_free(client);
    return NULL;
}
