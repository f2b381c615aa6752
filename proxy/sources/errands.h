/* Requests to the API server about single AccessPolicies: one at a time, with a pause after each, and the
 * namespaces in turn, so that none can keep another waiting. */
#pragma once

#include "kube/client.h"
#include "sources/policy_set.h"

#define ACCESS_POLICY_KIND \
    .kind = "AccessPolicy", .resource = "accesspolicies", .group = "token-issuer.internal/v1"

/* Its owner fills in the first five. It must not move. */
struct errands {
    struct kube_client *client; /* freed with it */
    int64_t pause_ms;
    const char *failure; /* the message of a warning */
    /* Makes one request for `errands->object`, which ends in errand_done(). The policy has left the queue. */
    void (*send)(struct errands *errands, struct access_policy *policy);
    void *arg;

    struct sorted_set queue;
    struct event *timer;
    bool is_busy; /* with a request, or the pause after it */
    bool is_failing;
    char *service; /* NAMESPACE/NAME of the last request */
    char *namespace;
    struct kube_object object;
};

void errands_start(struct errands *errands);
void errands_free(struct errands *errands); /* also if it is zeroed */

void errands_include(struct errands *errands, struct access_policy *policy, bool included);
void errand_done(struct errands *errands, const struct kube_reply *reply);
