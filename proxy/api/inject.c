/* POST /inject, the API server's webhook. Anyone may call it, and learns only what any injected pod shows. */
#include "api/api.h"
#include "base/clock.h"

void serve_injection(const struct call *call)
{
    struct api *api = call->api;
    OWNED_TEXT pem = { 0 };
    if (!call_write_ca(call, &pem))
        return;
    struct injector injector = { api->inject_image, api->inject_issuer_url, pem.data,
                                 api->inject_check_setting };
    struct review review = { 0 };
    review_answer(&injector, request_body_in_place(call->request), &review);
    api->reviews[review.outcome]++;
    if (review.outcome >= REVIEW_REFUSED && ration_allows(&api->refused_pods, clock_monotonic_ms()))
        LOG(LOG_LEVEL_WARN, "pod refused", LOG_STRING("pod", review.pod.text),
            LOG_STRING("peer", request_peer(call->request)), LOG_STRING("error", review.cause.text),
            ration_suppressed(&api->refused_pods));
    if (review.outcome == REVIEW_MALFORMED)
        call_reply_error(call, 400, "invalid_request", review.cause.text);
    else
        call_reply(call, 200, CONTENT_JSON, review.reply.data);
    text_free(&review.reply);
}

void injection_write_metrics(const struct api *api, struct text *out)
{
    static const char *const outcomes[] = { [REVIEW_INJECTED] = "injected",
                                            [REVIEW_UNCHANGED] = "unchanged",
                                            [REVIEW_REFUSED] = "refused",
                                            [REVIEW_MALFORMED] = "malformed" };
    if (!api->inject_image)
        return;
    struct metric metric =
        metric_begin(out, "admissions_total", "counter", "Pods that the injector was asked about.");
    for (size_t i = 0; i < REVIEW_OUTCOME_COUNT; i++)
        metric_sample(&metric, LABELS("outcome", outcomes[i]), api->reviews[i]);
}
