/* The injector: a pod goes in, and a JSON patch (RFC 6902) or a refusal comes out. It does no I/O. The pod is
 * walked as text, since anyone may send one, and as objects it would take a hundred times its size. */
#pragma once

#include "inject/sidecar.h"

/* `pod` is a value in text that json_scan() has passed. Adds the patch to the empty `patch`, or nothing if
 * the pod needs no change. A refusal names the fix. */
MUST_CHECK bool inject_pod(const struct injector *injector, const char *namespace, const char *pod,
                           struct text *patch, struct error *refusal);
