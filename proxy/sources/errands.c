#include "sources/errands.h"

#include <sys/param.h>

#include "base/log.h"

enum { FAILURE_PAUSE_MS = 1000, LONGEST_PAUSE_MS = 60 * 1000 };

static void run_after(struct errands *errands, int64_t pause_ms)
{
    errands->is_busy = true;
    struct timeval pause = { pause_ms / 1000, pause_ms % 1000 * 1000 };
    evtimer_add(errands->timer, &pause);
}

static void send_next(evutil_socket_t unused, short events, void *arg)
{
    (void)unused;
    (void)events;
    struct errands *errands = arg;
    const struct sorted_set *queue = &errands->queue;
    errands->is_busy = queue->count > 0;
    if (!errands->is_busy)
        return;
    OWNED_STRING past = string_join(errands->namespace ? errands->namespace : "", "/~");
    struct access_policy *policy =
        queue->items[sorted_set_place(queue, past, policy_name_against) % queue->count];
    sorted_set_include(&errands->queue, policy, false);
    memory_free(errands->service);
    memory_free(errands->namespace);
    errands->service = string_copy(policy->service->name);
    size_t slash = strcspn(errands->service, "/");
    errands->namespace = must_have(strndup(errands->service, slash));
    errands->object = (struct kube_object){ ACCESS_POLICY_KIND, .namespace = errands->namespace,
                                            .name = errands->service + slash + 1 };
    errands->send(errands, policy);
}

void errand_done(struct errands *errands, const struct kube_reply *reply)
{
    /* With 404 or 409 the policy has gone or changed, and the watch will say so. */
    bool failed = reply->attempt.outcome != OUTCOME_OK && reply->status != 404 && reply->status != 409;
    if (failed && !errands->is_failing)
        LOG(LOG_LEVEL_WARN, errands->failure, LOG_STRING("service", errands->service),
            LOG_STRING("error", reply->attempt.error));
    errands->is_failing = failed;
    run_after(errands, failed ? MIN(MAX(reply->attempt.retry_after_ms, FAILURE_PAUSE_MS), LONGEST_PAUSE_MS)
                              : with_jitter(errands->pause_ms));
}

void errands_include(struct errands *errands, struct access_policy *policy, bool included)
{
    sorted_set_include(&errands->queue, policy, included);
    if (included && !errands->is_busy)
        run_after(errands, with_jitter(errands->pause_ms)); /* by then another replica may have done it */
}

void errands_start(struct errands *errands)
{
    errands->queue.order = policy_name_order;
    errands->timer = must_have(evtimer_new(kube_loop(errands->client)->base, send_next, errands));
}

void errands_free(struct errands *errands)
{
    if (errands->timer)
        event_free(errands->timer);
    if (errands->client)
        kube_client_free(errands->client);
    sorted_set_free(&errands->queue);
    memory_free(errands->service);
    memory_free(errands->namespace);
}
