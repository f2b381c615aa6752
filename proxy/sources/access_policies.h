/* Services whose policies are AccessPolicy resources: watched in all namespaces, and told their status. A
 * change of one starts no epoch, since no gate and no other service depends on it. */
#pragma once

#include "kube/watch.h"
#include "policy/services.h"

#define NEEDS_IN_CLUSTER             \
    "it lists no issuer " IN_CLUSTER \
    ", without which no AccessPolicy admits a service account or has a guard; add it"

struct access_policies_options {
    struct cluster_options cluster;
    struct backoff backoff;
    struct trust_policy *const *file; /* where the trust file's policy is, or NULL while there is none */
    const char *only; /* for one question: the service that it is about. Then little memory is used. */
};

struct access_policies;

/* With `loop->single_attempt` it lists once and writes nothing. `file` and `only` are borrowed. */
struct access_policies *access_policies_new(struct loop *loop, const struct access_policies_options *options,
                                            struct error *error);
void access_policies_free(struct access_policies *policies); /* takes NULL */

/* Unless its dependency is usable, what the others say is a guess. */
struct kube_watch *access_policies_watch(const struct access_policies *policies);

/* NULL if there is no such resource. One that is not in force admits nobody. */
const struct service_policy *access_policies_find(const struct access_policies *policies, const char *name);

/* A new string with the message of its status, or NULL if there is no such resource. */
char *access_policies_explain(const struct access_policies *policies, const char *name);

void access_policies_write_metrics(const struct access_policies *policies, struct text *out);
