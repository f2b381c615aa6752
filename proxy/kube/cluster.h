/* What a pod knows of its cluster: where the API server is, and the files of its service account. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* It starts zeroed. */
struct cluster {
    char *url; /* of the API server, with no path */
    char *ca_file;
    char *token_file; /* the kubelet replaces it, so read it for each request */
    char *namespace_file;
};

#define OWNED_CLUSTER CLEANUP(cluster_free) struct cluster

/* All as the settings give them; `host` is NULL outside a pod. */
struct cluster_options {
    const char *host;
    const char *port;
    const char *directory;
};

MUST_CHECK bool cluster_locate(const struct cluster_options *options, struct cluster *out,
                               struct error *error);
void cluster_free(struct cluster *cluster);

MUST_CHECK bool cluster_token(const struct cluster *cluster, struct text *out, struct error *error);

/* Each returns a new string, or NULL. */
char *cluster_namespace(const struct cluster *cluster, struct error *error);
char *cluster_issuer(const struct cluster *cluster, struct error *error); /* the `iss` of its pods' tokens */

/* RFC 1123, which the names of Secrets and namespaces follow. Such a name is safe in a URL. */
bool is_kubernetes_name(const char *name);
