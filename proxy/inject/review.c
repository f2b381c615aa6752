#include "inject/review.h"

#include "base/json_text.h"
#include "base/json_write.h"
#include "inject/inject.h"
#include "jose/base64url.h"

#define API_VERSION "admission.k8s.io/v1"

enum { MAX_VALUES = 100000, MAX_UID = 128 };

/* A controller's pod has no name yet. */
static void name_pod(const char *namespace, const char *pod, struct error *out)
{
    const char *metadata = json_text_member(pod, "metadata");
    const char *given = json_text_member(metadata, "name");
    OWNED_STRING name = json_text_string(given ? given : json_text_member(metadata, "generateName"));
    error_set(out, "%.63s/%.253s", namespace, name ? name : "");
}

static void write_reply(const char *uid, const struct text *patch, struct review *review)
{
    struct text *out = &review->reply;
    text_add(out, "{\"apiVersion\":\"" API_VERSION "\",\"kind\":\"AdmissionReview\",\"response\":{");
    json_write_member(out, "uid", uid);
    json_write_boolean_member(out, "allowed", review->outcome != REVIEW_REFUSED);
    if (review->outcome == REVIEW_REFUSED) {
        text_add(out, ",\"status\":{\"code\":400");
        json_write_member(out, "message", review->cause.text);
        text_add(out, "}");
    } else if (review->outcome == REVIEW_INJECTED) {
        text_add(out, ",\"patchType\":\"JSONPatch\",\"patch\":\"");
        base64_encode(patch->data, patch->length, out);
        text_add(out, "\"");
    }
    text_add(out, "}}\n");
}

void review_answer(const struct injector *injector, const struct text *body, struct review *out)
{
    out->outcome = REVIEW_MALFORMED;
    if (!json_scan(&(struct json_scan){ .max_values = MAX_VALUES }, body, &out->cause))
        return;
    const char *review = json_text_token(body->data);
    const char *request = json_text_member(review, "request");
    const char *operation = json_text_member(request, "operation");
    const char *pod = json_text_member(request, "object");
    OWNED_STRING uid = json_text_string(json_text_member(request, "uid"));
    OWNED_STRING namespace = json_text_string(json_text_member(request, "namespace"));
    /* A pod that exists can be given no container. */
    bool is_new = json_text_equals(operation, "CREATE");
    if (!json_text_equals(json_text_member(review, "apiVersion"), API_VERSION) ||
        !json_text_equals(json_text_member(review, "kind"), "AdmissionReview") ||
        !json_text_equals(json_text_member(json_text_member(request, "kind"), "kind"), "Pod") || !uid ||
        strlen(uid) > MAX_UID || !namespace || !operation || (is_new && !json_text_is(pod, '{'))) {
        error_set(&out->cause, "send an AdmissionReview of " API_VERSION " for a pod");
        return;
    }
    OWNED_TEXT patch = { 0 };
    if (!is_new || inject_pod(injector, namespace, pod, &patch, &out->cause)) {
        out->outcome = patch.length > 0 ? REVIEW_INJECTED : REVIEW_UNCHANGED;
    } else {
        out->outcome = REVIEW_REFUSED;
        name_pod(namespace, pod, &out->pod);
    }
    write_reply(uid, &patch, out);
}
