/* What a pod asks for by its annotations. */
#pragma once

#include "base/error.h"
#include "base/string_list.h"

#define ANNOTATION_PREFIX "token-issuer.internal/"

enum { MAX_CALLS = 15 }; /* each may take two of a sidecar's 32 token files */

struct service_call {
    char *service; /* NAMESPACE/NAME */
    int port;      /* of its forward, or 0 for files */
    int service_port;
};

/* False, with the cause, unless a sidecar has that setting and could take that value. */
typedef bool variable_check(const char *name, const char *value, struct error *error);

/* It starts zeroed. */
struct annotations {
    char *guard; /* the policy's name, or NULL */
    int guard_port;
    struct service_call calls[MAX_CALLS];
    size_t call_count;
    bool token;
    struct strings setting_names, setting_values;
    char *resources; /* as JSON, or NULL */
    bool has_ca;     /* so the pod has been here before, or is a copy of one that has */
    bool declines;   /* `token` is false */
    size_t count;    /* of all that are ours */
};

#define OWNED_ANNOTATIONS CLEANUP(annotations_free) struct annotations

/* `object` is the pod's annotations as JSON text, or NULL. */
MUST_CHECK bool annotations_read(const char *object, variable_check *check, struct annotations *out,
                                 struct error *error);
void annotations_free(struct annotations *annotations);

bool annotations_ask_for_files(const struct annotations *annotations);
