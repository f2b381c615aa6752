/* The client of the API server. No error repeats the server's own message: that of a 422 quotes the object.
 */
#pragma once

#include "http_client/fetch.h"
#include "kube/cluster.h"

/* The names must have passed is_kubernetes_name(). */
struct kube_object {
    const char *kind;     /* such as Secret */
    const char *resource; /* such as secrets */
    const char *name;
    const char *group;     /* with its version, such as apps/v1; NULL for the core group */
    const char *namespace; /* NULL for the pod's */
    bool cluster_wide;     /* it has no namespace, or a watch is of them all */
};

/* Borrowed for the length of the callback. */
struct kube_reply {
    json_object *object; /* NULL on failure and for a status; else it has a resourceVersion */
    struct attempt_result attempt;
    long status; /* of the API server's own refusal; 0 if it was admission's, or there was none */
};

/* Called once, perhaps before the request returns. It may make the next request. */
typedef void kube_done(const struct kube_reply *reply, void *arg);

/* It serves one request at a time. */
struct kube_client;

struct kube_client *kube_client_new(struct loop *loop, const struct cluster_options *options,
                                    struct error *error);
void kube_client_free(struct kube_client *client); /* `done` is not called */

/* A new string for messages, such as "the Secret NAMESPACE/NAME". */
char *kube_describe(const struct kube_client *client, const struct kube_object *object);

/* `object` must outlast the request. */
void kube_get(struct kube_client *client, const struct kube_object *object, kube_done *done, void *arg);

/* A JSON merge patch (RFC 7396). Without one, it only tries whether it may patch. */
void kube_patch(struct kube_client *client, const struct kube_object *object, const char *patch,
                kube_done *done, void *arg);

/* The same, of its status subresource. The reply is not read, so the object may be of any size. */
void kube_patch_status(struct kube_client *client, const struct kube_object *object, const char *patch,
                       kube_done *done, void *arg);

struct loop *kube_loop(const struct kube_client *client);

/* For kube/watch.c. Starts `request` as a GET of the collection, with `url` to hold its address. It is not
 * the client's one request. Returns NULL if the token cannot be read. */
struct fetch *kube_fetch_collection(struct kube_client *client, const struct kube_object *objects,
                                    const char *query, struct url *url, struct fetch_request request,
                                    fetch_done *done, void *arg, struct error *error);

/* Judges a failure, and puts its cause and fix in the error. `verbs` are all that the Role must allow. */
struct attempt_result kube_explain(const struct kube_client *client, const struct kube_object *object,
                                   const char *verb, const char *verbs, struct fetch_result *result);
