/* After a revocation, replicas disagree until each has read the CA's store. A new CA's chain is linked to the
 * old one, so the old one serves them all, and stays until they have had time. And a replica writes only once
 * the store has confirmed its CA, so one that lags catches up instead of undoing another's work. */
#include "keys/ca_bundle.h"

#include <sys/param.h>

#include "base/log.h"
#include "base/pem.h"
#include "jose/base64url.h"
#include "keys/certificates.h"
#include "kube/watch.h"

enum { MAX_OBJECT_SIZE = 512 * 1024, READ_PAUSE_MS = 1000, RETRY_PAUSE_MS = 4000 };

/* The worst comes first. */
enum finding {
    BUNDLE_FOREIGN, /* perhaps a CA that is newer than ours */
    BUNDLE_EMPTY,
    BUNDLE_WORKS, /* by an earlier CA, or beside others */
    BUNDLE_RIGHT,
};

struct ca_bundle {
    struct kube_client *client;
    struct kube_object target;
    char *shown;
    struct kube_watch *watch;
    const struct ca *ca;
    struct subscriber subscriber;
    bool only_checking;

    struct text object; /* as JSON; empty if there is none that we can read */
    struct text listed;
    struct certificate_id judged_by; /* our CA at the time; empty if there was nothing to judge */
    enum finding finding;
    int64_t due_at; /* a read of the CA's store that begins after this leads to a write */
    bool writing;
    bool has_worked;
    struct error write_error; /* empty unless the last write failed */
};

static enum finding judge_one(const char *encoded, const struct ca_keys *ours)
{
    OWNED_TEXT text = { 0 };
    OWNED_PEM pem = { 0 };
    if (!encoded || !base64_decode_any(encoded, &text) ||
        !pem_parse(text_string(&text), &pem, &(struct error){ "" }) || !pem.certificates)
        return BUNDLE_EMPTY;
    for (int i = 0; i < sk_X509_num(pem.certificates); i++) {
        struct stored_ca other = { .keys.certificate = sk_X509_value(pem.certificates, i) };
        if (X509_cmp(other.keys.certificate, ours->certificate) == 0)
            return sk_X509_num(pem.certificates) == 1 ? BUNDLE_RIGHT : BUNDLE_WORKS;
        if (stored_ca_follows(&(struct stored_ca){ .keys = *ours }, &other))
            return BUNDLE_WORKS;
    }
    return BUNDLE_FOREIGN;
}

static json_object *parse_object(const struct ca_bundle *self)
{
    return json_parse_object(&self->object, NULL, &(struct error){ "" });
}

static void judge(struct ca_bundle *self)
{
    const struct ca_keys *ours = ca_current(self->ca);
    struct certificate_id before = self->judged_by;
    self->judged_by.text[0] = '\0';
    if (!ours || self->object.length == 0)
        return;
    self->judged_by = certificate_key_id(ours->certificate);
    OWNED_JSON object = parse_object(self);
    json_object *webhooks = json_member(object, "webhooks");
    enum finding worst = object ? BUNDLE_RIGHT : BUNDLE_FOREIGN;
    for (size_t i = 0; i < json_array_length(webhooks); i++) {
        json_object *config = json_member(json_object_array_get_idx(webhooks, i), "clientConfig");
        enum finding finding = judge_one(json_string_member(config, "caBundle"), ours);
        worst = MIN(worst, finding);
    }
    struct dependency *store = ca_dependency(self->ca);
    if (worst < BUNDLE_WORKS) {
        self->due_at = clock_monotonic_ms();
        dependency_hurry(store, READ_PAUSE_MS);
    } else if (worst != self->finding || !same_string(before.text, self->judged_by.text)) {
        self->due_at = clock_monotonic_ms() + 2 * store->machine.policy.refresh_ms;
    }
    self->finding = worst;
    self->has_worked |= worst >= BUNDLE_WORKS;
    if (worst == BUNDLE_RIGHT)
        self->write_error.text[0] = '\0';
}

/* The watch shows whether it has helped. A conflict means that another was quicker. */
static void on_written(const struct kube_reply *reply, void *arg)
{
    struct ca_bundle *self = arg;
    self->writing = false;
    self->write_error.text[0] = '\0';
    if (reply->object)
        LOG(LOG_LEVEL_INFO, "the webhook's caBundle is written", LOG_STRING("webhook", self->target.name));
    else if (reply->status != 409)
        error_set(&self->write_error, "%s", reply->attempt.error);
    if (*self->write_error.text)
        dependency_hurry(ca_dependency(self->ca), RETRY_PAUSE_MS);
    kube_watch_recheck(self->watch);
}

/* A merge patch replaces a whole list, so it holds only for the version that we have seen. */
static void write_bundle(struct ca_bundle *self)
{
    OWNED_TEXT pem = { 0 };
    OWNED_TEXT encoded = { 0 };
    certificate_write_chain(ca_current(self->ca)->certificate, NULL, &pem);
    base64_encode(pem.data, pem.length, &encoded);
    OWNED_JSON object = parse_object(self);
    json_object *webhooks = json_member(object, "webhooks");
    for (size_t i = 0; i < json_array_length(webhooks); i++) {
        json_object *config = json_member(json_object_array_get_idx(webhooks, i), "clientConfig");
        if (json_object_is_type(config, json_type_object))
            json_object_object_add(config, "caBundle", must_have(json_object_new_string(encoded.data)));
    }
    OWNED_STRING patch =
        string_format("{\"metadata\":{\"resourceVersion\":%s},\"webhooks\":%s}",
                      json_as_text(json_member(json_member(object, "metadata"), "resourceVersion")),
                      json_as_text(webhooks));
    self->writing = true;
    self->due_at = clock_monotonic_ms() + 1;
    kube_patch(self->client, &self->target, patch, on_written, self);
}

static void on_loop_change(void *arg)
{
    struct ca_bundle *self = arg;
    const struct ca_keys *ours = ca_current(self->ca);
    if (!ours || self->object.length == 0 || self->only_checking)
        return;
    if (!same_string(self->judged_by.text, certificate_key_id(ours->certificate).text)) {
        judge(self);
        kube_watch_recheck(self->watch);
    }
    const struct dependency_machine *store = &ca_dependency(self->ca)->machine;
    bool was_read = !store->in_flight && store->started_at >= self->due_at;
    if (self->finding != BUNDLE_RIGHT && !self->writing && was_read &&
        (!store->failing || self->finding == BUNDLE_EMPTY))
        write_bundle(self);
}

static void on_list_begin(void *arg)
{
    text_free(&((struct ca_bundle *)arg)->listed);
}

static void on_listed(const struct kube_item *item, void *arg)
{
    struct ca_bundle *self = arg;
    text_free(&self->listed);
    if (item->object)
        text_add(&self->listed, json_as_text(item->object));
}

static void adopt(void *arg)
{
    struct ca_bundle *self = arg;
    text_free(&self->object);
    self->object = self->listed;
    self->listed = (struct text){ 0 };
    if (!self->only_checking)
        judge(self);
}

static void on_change(const struct kube_item *item, bool deleted, void *arg)
{
    on_list_begin(arg);
    if (!deleted)
        on_listed(item, arg);
    adopt(arg);
}

static bool is_usable(void *arg, struct error *error)
{
    const struct ca_bundle *self = arg;
    if (self->object.length == 0)
        return fail(error, "%s does not exist, or is over %d KiB; install it, or correct INJECT_WEBHOOK",
                    self->shown, MAX_OBJECT_SIZE / 1024);
    if (*self->write_error.text)
        return fail(error, "%s", self->write_error.text);
    return self->has_worked || self->only_checking || fail(error, "%s does not have our CA yet", self->shown);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)notes;
    text_add_format(found, "found %s", ((const struct ca_bundle *)arg)->shown);
}

struct ca_bundle *ca_bundle_new(struct loop *loop, const struct cluster_options *cluster, const char *name,
                                const struct ca *ca, struct backoff backoff, struct error *error)
{
    struct kube_client *client = kube_client_new(loop, cluster, error);
    if (!client)
        return NULL;
    struct ca_bundle *self = memory_new(1, sizeof *self);
    struct kube_watch_options options = {
        .objects = { .kind = "MutatingWebhookConfiguration",
                     .resource = "mutatingwebhookconfigurations",
                     .name = name,
                     .group = "admissionregistration.k8s.io/v1",
                     .cluster_wide = true },
        .max_object_size = MAX_OBJECT_SIZE,
        .kind = KIND_WEBHOOK,
        .name = "webhook",
        .backoff = backoff,
        .gates_readiness = true,
        .never_expires = true, /* tokens do not depend on it */
        .on_list_begin = on_list_begin,
        .on_listed = on_listed,
        .on_list_end = adopt,
        .on_change = on_change,
        .is_usable = is_usable,
        .describe = describe,
        .arg = self,
    };
    *self = (struct ca_bundle){ .client = client,
                                .target = options.objects,
                                .shown = kube_describe(client, &options.objects),
                                .watch = kube_watch_new(client, &options),
                                .ca = ca,
                                .subscriber = { .on_change = on_loop_change, .arg = self },
                                .only_checking = loop->single_attempt };
    loop_subscribe(loop, &self->subscriber);
    return self;
}

void ca_bundle_free(struct ca_bundle *bundle)
{
    if (!bundle)
        return;
    loop_unsubscribe(&bundle->subscriber);
    kube_watch_free(bundle->watch);
    kube_client_free(bundle->client);
    text_free(&bundle->object);
    text_free(&bundle->listed);
    memory_free(bundle->shown);
    memory_free(bundle);
}
