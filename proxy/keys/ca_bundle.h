/* Keeps our CA in the caBundle of a MutatingWebhookConfiguration, by which the API server trusts us. It is
 * the dependency `webhook`, which gates readiness until the bundle is first found to work. */
#pragma once

#include "keys/ca.h"
#include "kube/cluster.h"

struct ca_bundle;

/* `ca` and `name` must outlast it. With `loop->single_attempt` it writes nothing. */
struct ca_bundle *ca_bundle_new(struct loop *loop, const struct cluster_options *cluster, const char *name,
                                const struct ca *ca, struct backoff backoff, struct error *error);
void ca_bundle_free(struct ca_bundle *bundle); /* takes NULL */
