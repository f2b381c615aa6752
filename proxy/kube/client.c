#include "kube/client.h"

enum { TIMEOUT_MS = 5000 };

struct kube_client {
    struct cluster cluster;
    char *namespace;
    struct fetcher *fetcher;

    /* Of the request under way. */
    const struct kube_object *object;
    bool of_status;
    struct url url;
    char *body;
    struct fetch *fetch;
    kube_done *done;
    void *arg;
};

static const char *namespace_of(const struct kube_client *client, const struct kube_object *object)
{
    return object->namespace ? object->namespace : client->namespace;
}

char *kube_describe(const struct kube_client *client, const struct kube_object *object)
{
    if (!object->name)
        return string_join("the ", object->resource);
    if (object->cluster_wide)
        return string_format("the %s %s", object->kind, object->name);
    return string_format("the %s %s/%s", object->kind, namespace_of(client, object), object->name);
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

struct attempt_result kube_explain(const struct kube_client *client, const struct kube_object *object,
                                   const char *verb, const char *verbs, struct fetch_result *result)
{
    OWNED_STRING name = kube_describe(client, object);
    const char *admission = admission_in(&result->body);
    if (admission)
        error_set(&result->error,
                  "the change to %s is blocked by %s; have the cluster's operator exempt that %s", name,
                  admission, object->kind);
    else if (result->status == 401)
        error_set(&result->error,
                  "the API server refuses the token in %s; it must be for the API server's audience",
                  client->cluster.token_file);
    else if (result->status == 403)
        error_set(&result->error, "we may not %s %s; bind a %sRole with %s on %s to our service account",
                  verb, name, object->cluster_wide || object->namespace ? "Cluster" : "", verbs,
                  object->name ? "it" : "them");
    else if (result->status == 422)
        error_set(&result->error, "the API server refuses the change to %s; it must not be immutable", name);
    /* Only a bad address or a TLS error is for good. Somebody can still fix whatever the server answers. */
    bool fixable = result->outcome == OUTCOME_PERMANENT && (result->status != 0 || result->too_large);
    return (struct attempt_result){ .outcome = fixable ? OUTCOME_FIXABLE : result->outcome,
                                    .error = result->error.text,
                                    .retry_after_ms = result->retry_after_ms };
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
    struct kube_reply reply = { .attempt.outcome = OUTCOME_OK };
    OWNED_JSON object = NULL;
    if (result->outcome != OUTCOME_OK) {
        reply.status = admission_in(&result->body) ? 0 : result->status;
        reply.attempt = kube_explain(client, client->object,
                                     client->of_status ? "patch the status of"
                                     : client->body    ? "patch"
                                                       : "get",
                                     client->of_status ? "patch of the status" : "get and patch", result);
    } else if (!client->of_status) {
        object = read_object(client->object->kind, result);
        reply.object = object;
        reply.attempt = (struct attempt_result){ .outcome = result->outcome, .error = result->error.text };
    }
    client->fetch = NULL;
    string_release(&client->body);
    client->done(&reply, client->arg);
}

/* `rest` follows the collection's path. */
static struct fetch *start(struct kube_client *client, const struct kube_object *object, const char *rest,
                           struct url *url, struct fetch_request request, fetch_done *done, void *arg,
                           struct error *error)
{
    OWNED_TEXT address = { 0 };
    text_add_format(&address, "%s/%s/%s", client->cluster.url, object->group ? "apis" : "api",
                    object->group ? object->group : "v1");
    if (!object->cluster_wide)
        text_add_format(&address, "/namespaces/%s", namespace_of(client, object));
    text_add_format(&address, "/%s%s", object->resource, rest);
    OWNED_TEXT token = { 0 };
    url_free(url);
    if (!url_parse(address.data, url, error) || !cluster_token(&client->cluster, &token, error))
        return NULL;
    OWNED_STRING authorization = string_join("Authorization: Bearer ", token.data);
    request.url = url;
    request.headers[0] = authorization;
    request.headers[1] = "Accept: application/json";
    request.headers[2] = request.body ? "Content-Type: application/merge-patch+json" : NULL;
    request.headers[3] = "Expect:";
    return fetch_start(client->fetcher, &request, done, arg);
}

struct fetch *kube_fetch_collection(struct kube_client *client, const struct kube_object *objects,
                                    const char *query, struct url *url, struct fetch_request request,
                                    fetch_done *done, void *arg, struct error *error)
{
    /* A Role that names its objects allows a list or watch only with this selector. */
    OWNED_STRING rest = objects->name
                            ? string_format("?fieldSelector=metadata.name%%3D%s&%s", objects->name, query)
                            : string_join("?", query);
    return start(client, objects, rest, url, request, done, arg, error);
}

static void send_request(struct kube_client *client, const struct kube_object *object, const char *suffix,
                         const char *body, kube_done *done, void *arg)
{
    client->object = object;
    client->of_status = same_string(suffix, "/status");
    client->body = string_copy(body);
    client->done = done;
    client->arg = arg;
    struct fetch_request request = { .body = client->body,
                                     .method = body ? "PATCH" : NULL,
                                     .timeout_ms = TIMEOUT_MS,
                                     .extent = client->of_status ? FETCH_HEAD_ONLY : FETCH_WHOLE_REPLY };
    OWNED_STRING rest = string_format("/%s%s", object->name, suffix);
    struct error error;
    client->fetch = start(client, object, rest, &client->url, request, on_reply, client, &error);
    if (client->fetch)
        return;
    string_release(&client->body);
    done(&(struct kube_reply){ .attempt = { .outcome = OUTCOME_FIXABLE, .error = error.text } }, arg);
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

void kube_patch_status(struct kube_client *client, const struct kube_object *object, const char *patch,
                       kube_done *done, void *arg)
{
    send_request(client, object, "/status", patch, done, arg);
}

struct loop *kube_loop(const struct kube_client *client)
{
    return client->fetcher->pool->loop;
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
