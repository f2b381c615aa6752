/* The injector: a pod goes in, and a JSON patch (RFC 6902) or a refusal comes out. It does no I/O. */
#pragma once

#include "base/json.h"
#include "base/text.h"

/* What goes into pods. */
struct injector {
    const char *image;
    const char *issuer_url;
    const char *ca; /* as PEM */
};

/* Adds the patch to `patch`, or nothing if the pod needs no change. A refusal names the fix. */
MUST_CHECK bool inject_pod(const struct injector *injector, const char *namespace, json_object *pod,
                           struct text *patch, struct error *refusal);
