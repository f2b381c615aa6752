/* The client of the API server. No error repeats the server's own message: that of a 422 quotes the object.
 */
#pragma once

#include "http_client/fetch.h"
#include "kube/cluster.h"

/* One object in the pod's namespace. */
struct kube_object {
    const char *kind;     /* such as Secret */
    const char *resource; /* such as secrets */
    const char *name;
};

/* Borrowed for the length of the callback. */
struct kube_reply {
    json_object *object; /* NULL on failure; else it has a resourceVersion */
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
