/* The text of trust.json in a ConfigMap of the pod's namespace, which sources/file_source.c reads as it would
 * a file. */
#pragma once

#include "kube/cluster.h"
#include "loop/dependency.h"

struct configmap_options {
    const char *name; /* borrowed */
    struct backoff backoff;
    struct watch
        *watch; /* told of each change; NULL to read it once, before configmap_source_new() returns */
    bool (*has_policy)(void *arg, struct error *error); /* the dependency fails until it has */
    void *arg;
};

struct configmap_source;

struct configmap_source *configmap_source_new(struct loop *loop, const struct cluster_options *cluster,
                                              const struct configmap_options *options, struct error *error);
void configmap_source_free(struct configmap_source *source); /* takes NULL */

MUST_CHECK bool configmap_source_read(const struct configmap_source *source, struct text *out,
                                      struct error *error);

/* See kube_watch_age_ms(). 0 for NULL, since a file is always current. */
int64_t configmap_source_age_ms(const struct configmap_source *source);
