#include "kube/cluster.h"

#include <ctype.h>

#include "base/file.h"
#include "jose/jwt.h"
#include "net/url.h"

#define FIX_FOR_FILES "; set automountServiceAccountToken: true on the pod, or KUBERNETES_CREDENTIALS_DIR"

bool cluster_locate(const struct cluster_options *options, struct cluster *out, struct error *error)
{
    if (!options->host)
        return fail(error, "it works only in a Kubernetes pod, and KUBERNETES_SERVICE_HOST is not set");
    bool needs_brackets = strchr(options->host, ':') && *options->host != '[';
    out->url =
        string_format(needs_brackets ? "https://[%s]:%s" : "https://%s:%s", options->host, options->port);
    OWNED_URL url = { 0 };
    if (strpbrk(out->url + strlen("https://"), "/@?#") || !url_parse(out->url, &url, error))
        return fail(error,
                    "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT must be a bare host and a port");
    out->ca_file = string_join(options->directory, "/ca.crt");
    out->token_file = string_join(options->directory, "/token");
    out->namespace_file = string_join(options->directory, "/namespace");
    return true;
}

void cluster_free(struct cluster *cluster)
{
    string_release(&cluster->url);
    string_release(&cluster->ca_file);
    string_release(&cluster->token_file);
    string_release(&cluster->namespace_file);
}

bool is_kubernetes_name(const char *name)
{
    size_t length = strlen(name);
    return length > 0 && length <= 253 && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") == length &&
           isalnum((unsigned char)name[0]) && isalnum((unsigned char)name[length - 1]);
}

char *cluster_namespace(const struct cluster *cluster, struct error *error)
{
    OWNED_TEXT text = { 0 };
    if (!file_read(cluster->namespace_file, FILE_MAX_TOKEN_SIZE, &text, error)) {
        error_set(error, "%s" FIX_FOR_FILES, error->text);
        return NULL;
    }
    text_trim(&text);
    if (is_kubernetes_name(text_string(&text)))
        return string_copy(text.data);
    error_set(error, "%s does not hold the name of a namespace", cluster->namespace_file);
    return NULL;
}

bool cluster_token(const struct cluster *cluster, struct text *out, struct error *error)
{
    return file_read_token(cluster->token_file, out, error) || fail(error, "%s" FIX_FOR_FILES, error->text);
}

/* The token is not verified: the kubelet put it there, beside the CA that we trust. */
char *cluster_issuer(const struct cluster *cluster, struct error *error)
{
    OWNED_TEXT token = { 0 };
    OWNED_JWT jwt = { 0 };
    if (!cluster_token(cluster, &token, error))
        return NULL;
    if (jwt_parse(token.data, &jwt, error))
        return string_copy(jwt.issuer);
    error_set(error, "%s names no issuer: %s", cluster->token_file, error->text);
    return NULL;
}
