#include "sign/transit_signer.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "sign/transit.h"
#include "sign/vault_check.h"

enum {
    MAX_ITEMS = 1024,                 /* queued or in a call */
    MAX_BODY_BYTES = 2 * 1024 * 1024, /* of all calls together; the item that passes it is the last */
    USUAL_CALLS = 4,                  /* more would only make a quick Vault's batches smaller */
    WORTH_A_CALL = 24, /* so many go at once, and Vault signs one batch while we answer another */
    LINGER_MS = 50,    /* how long the queue waits behind a slow call before it goes beside it */
    OVERDUE_MS = 200,  /* the same, behind USUAL_CALLS or more */
    /* Enough that, however slow Vault is, no item has to wait longer than that. */
    MAX_CALLS = USUAL_CALLS + MINT_TIMEOUT_MS / OVERDUE_MS + MAX_ITEMS / TRANSIT_BATCH_MAX,
    MAX_DEADLINE_SPREAD_MS = 1000, /* a call ends at its earliest deadline, which the others must bear */
};

/* One caller's token, from the request until it is signed. */
struct item {
    struct transit_signer *signer;
    const struct mint *mint;
    int64_t deadline;
    int64_t queued_at;
    char *failed_kid; /* the key that already failed it, and why */
    char *failure;
    struct dependency_waiter waiter;
    TAILQ_ENTRY(item) link;
};

struct sign_call {
    struct transit_signer *signer;
    struct transit_batch batch;
    struct item *items[TRANSIT_BATCH_MAX];
};

struct transit_signer {
    struct signer signer;
    struct vault *vault;
    struct vault_check check;
    char *key_path;
    char *sign_path;
    struct transit_key key;
    const char *typ;
    int64_t publish_ahead_s;
    int64_t version_in_use;
    TAILQ_HEAD(, item) queue;
    unsigned queued;
    unsigned calls;
    size_t items_in_calls;
    size_t body_bytes;
    struct event *linger;
};

#define QUEUE_FULL "too many requests are queued for Vault; try again"

static void check(void *arg);
static void send_queue(struct transit_signer *self);
static void enqueue_after_reading_key(struct item *item);

static const struct transit_version *signing_version(const struct transit_signer *self)
{
    return transit_key_signing_version(&self->key, clock_unix_seconds(), clock_monotonic_ms() / 1000,
                                       self->publish_ahead_s);
}

static void item_free(struct item *item)
{
    memory_free(item->failed_kid);
    memory_free(item->failure);
    memory_free(item);
}

static void item_fail(struct item *item, enum mint_status status, const char *error)
{
    mint_fail(item->mint, status, error);
    item_free(item);
}

static void observe(struct transit_signer *self, struct attempt_result result)
{
    vault_check_observe(&self->check, self->sign_path, &result);
}

static bool has_other_key(const struct item *item)
{
    const struct transit_version *version = signing_version(item->signer);
    return version && !same_string(item->failed_kid, version->jwk.kid);
}

static void enqueue(struct item *item)
{
    struct transit_signer *self = item->signer;
    if (self->queued + self->items_in_calls >= MAX_ITEMS) {
        item_fail(item, MINT_UNAVAILABLE, QUEUE_FULL);
        return;
    }
    item->queued_at = clock_monotonic_ms();
    TAILQ_INSERT_TAIL(&self->queue, item, link);
    self->queued++;
    if (self->calls == 0 || self->queued >= WORTH_A_CALL)
        send_queue(self);
    else if (self->queued == 1)
        timer_start(self->linger, LINGER_MS);
}

static void give_up(struct item *item)
{
    struct dependency *dependency = item->signer->signer.dependency;
    if (!item->failed_kid) {
        item_fail(item, MINT_UNAVAILABLE, dependency_cause(dependency));
        return;
    }
    observe(item->signer, (struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = item->failure });
    item_fail(item, MINT_BAD_ANSWER, item->failure);
}

static void on_key_awaited(void *arg)
{
    struct item *item = arg;
    if (has_other_key(item))
        enqueue(item);
    else if (item->failed_kid && item->waiter.joined) /* that read may have missed the retirement */
        enqueue_after_reading_key(item);
    else
        give_up(item);
}

static void enqueue_after_reading_key(struct item *item)
{
    struct dependency *dependency = item->signer->signer.dependency;
    item->waiter =
        (struct dependency_waiter){ .wake = on_key_awaited, .arg = item, .deadline = item->deadline };
    if (dependency->machine.waiter_count >= DEPENDENCY_MAX_WAITERS)
        item_fail(item, MINT_UNAVAILABLE, QUEUE_FULL);
    else if (!dependency_await(dependency, &item->waiter))
        give_up(item);
}

static void submit(struct item *item)
{
    if (has_other_key(item))
        enqueue(item);
    else
        enqueue_after_reading_key(item);
}

static void complete_item(struct sign_call *call, size_t index, const struct vault_reply *reply)
{
    struct item *item = call->items[index];
    struct error error;
    if (reply->problem != VAULT_FINE) {
        bool answered = (vault_reply_is_rejection(reply) || reply->problem == VAULT_GARBLED) &&
                        reply->outcome != OUTCOME_TRANSIENT;
        item_fail(item, answered ? MINT_BAD_ANSWER : MINT_UNAVAILABLE, reply->error.text);
    } else if (transit_batch_complete(&call->batch, index, reply->json, &error)) {
        observe(call->signer, (struct attempt_result){ .outcome = OUTCOME_OK });
        mint_succeed(item->mint, call->batch.tokens[index].data);
        item_free(item);
    } else { /* the version may have been retired under us; the deadline bounds how often */
        memory_free(item->failed_kid);
        item->failed_kid = string_copy(call->batch.jwk.kid);
        memory_free(item->failure);
        item->failure = vault_reply_quote(reply, error.text);
        submit(item);
    }
}

static void on_signed(const struct vault_reply *reply, void *arg)
{
    struct sign_call *call = arg;
    struct transit_signer *self = call->signer;
    if (reply->problem != VAULT_FINE)
        observe(self, vault_reply_result(reply));
    self->calls--;
    self->items_in_calls -= call->batch.count;
    self->body_bytes -= call->batch.body.length;
    send_queue(self);
    for (size_t i = 0; i < call->batch.count; i++)
        complete_item(call, i, reply);
    transit_batch_free(&call->batch);
    memory_free(call);
}

static void send_batch(struct transit_signer *self)
{
    const struct transit_version *version = signing_version(self);
    if (version->number != self->version_in_use)
        LOG(LOG_LEVEL_INFO, "signing with a Transit key version", LOG_NUMBER("version", version->number),
            LOG_STRING("kid", version->jwk.kid));
    self->version_in_use = version->number;

    struct sign_call *call = memory_new(1, sizeof *call);
    call->signer = self;
    transit_batch_begin(&call->batch, version, self->typ);
    int64_t deadline = TAILQ_FIRST(&self->queue)->deadline;
    for (; self->queued > 0 && call->batch.count < TRANSIT_BATCH_MAX; self->queued--) {
        struct item *item = TAILQ_FIRST(&self->queue);
        bool full = call->batch.count > 0 && self->body_bytes + call->batch.body.length >= MAX_BODY_BYTES;
        if (full || llabs(item->deadline - deadline) > MAX_DEADLINE_SPREAD_MS)
            break;
        TAILQ_REMOVE(&self->queue, item, link);
        call->items[call->batch.count] = item;
        transit_batch_add(&call->batch, item->mint->payload);
        deadline = item->deadline < deadline ? item->deadline : deadline;
    }
    struct vault_request request = { "POST", self->sign_path, transit_batch_body(&call->batch), deadline };
    self->calls++;
    self->items_in_calls += call->batch.count;
    self->body_bytes += call->batch.body.length;
    vault_call(self->vault, &request, on_signed, call);
}

static void send_queue(struct transit_signer *self)
{
    event_del(self->linger);
    while (self->queued > 0 && self->calls < MAX_CALLS && self->body_bytes < MAX_BODY_BYTES) {
        int64_t wait_ms = TAILQ_FIRST(&self->queue)->queued_at + OVERDUE_MS - clock_monotonic_ms();
        if (self->calls >= USUAL_CALLS && wait_ms > 0) {
            timer_start(self->linger, wait_ms);
            return;
        }
        send_batch(self);
    }
}

static void on_lingered(evutil_socket_t fd, short events, void *self)
{
    (void)fd, (void)events;
    send_queue(self);
}

static void mint_token(struct signer *signer, const struct mint *mint)
{
    struct item *item = memory_new(1, sizeof *item);
    item->signer = (struct transit_signer *)signer;
    item->mint = mint;
    item->deadline = clock_monotonic_ms() + MINT_TIMEOUT_MS;
    submit(item);
}

static void on_trial_signed(const struct vault_reply *reply, void *arg)
{
    struct sign_call *call = arg;
    struct attempt_result result = vault_reply_result(reply);
    struct error error;
    OWNED_STRING refusal = NULL;
    if (reply->problem == VAULT_FINE && !transit_batch_complete(&call->batch, 0, reply->json, &error)) {
        refusal = vault_reply_quote(reply, error.text);
        result = (struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = refusal };
    }
    vault_check_trial_ended(&call->signer->check, &result, NULL);
    transit_batch_free(&call->batch);
    memory_free(call);
}

static void start_trial(struct signer *signer, const char *path)
{
    (void)path;
    struct transit_signer *self = (struct transit_signer *)signer;
    struct sign_call *call = memory_new(1, sizeof *call);
    call->signer = self;
    transit_batch_begin(&call->batch, signing_version(self), self->typ);
    transit_batch_add_trial(&call->batch);
    struct vault_request request = { "POST", self->sign_path, transit_batch_body(&call->batch),
                                     clock_monotonic_ms() + MINT_TIMEOUT_MS };
    vault_call(self->vault, &request, on_trial_signed, call);
}

static void list_paths(const struct signer *signer, struct strings *out)
{
    strings_add(out, ((const struct transit_signer *)signer)->sign_path);
}

static void withdraw_key(struct transit_signer *self)
{
    LOG(LOG_LEVEL_WARN, "the Transit key is gone, and all its versions are withdrawn",
        LOG_STRING("key", self->key_path));
    transit_key_free(&self->key);
    signer_publish(&self->signer, &(struct jwks){ 0 });
    while (self->queued > 0) { /* there is no version to send them with */
        struct item *item = TAILQ_FIRST(&self->queue);
        TAILQ_REMOVE(&self->queue, item, link);
        self->queued--;
        item_fail(item, MINT_UNAVAILABLE, "the Transit key is gone from Vault");
    }
}

static void on_key_read(const struct vault_reply *reply, void *arg)
{
    struct transit_signer *self = arg;
    struct attempt_result result = vault_reply_result(reply);
    struct error error;
    if (reply->too_large && reply->problem == VAULT_GARBLED) {
        error_set(&error,
                  "the Transit key %s has too many versions for a reply of 1 MiB; raise its "
                  "min_decryption_version to drop the old ones",
                  self->key_path);
        result.error = error.text;
    } else if (reply->json && !transit_key_update(&self->key, json_member(reply->json, "data"),
                                                  clock_monotonic_ms() / 1000, &error)) {
        error_set(&error, "the Transit key %s cannot sign tokens: %s", self->key_path, error.text);
        result = (struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error.text };
    }
    if (self->key.count > 0 &&
        (reply->is_absent || transit_lists_no_public_key(json_member(reply->json, "data"))))
        withdraw_key(self);
    if (result.outcome != OUTCOME_OK) {
        result.invalidates |= self->key.count == 0; /* there is no grace without a key */
        dependency_finish(self->signer.dependency, &result);
        return;
    }
    if (self->key.partial) {
        check(self);
        return;
    }
    if (self->key.changed) {
        struct jwks published = { 0 };
        transit_key_public_set(&self->key, &published);
        signer_publish(&self->signer, &published);
    }
    self->signer.keys_read_us = self->signer.dependency->started_us;
    vault_check_run(&self->check); /* leave to read is not leave to sign */
}

static void check(void *arg)
{
    struct transit_signer *self = arg;
    struct vault_request request = { .path = self->key_path,
                                     .deadline = clock_monotonic_ms() + MINT_TIMEOUT_MS };
    vault_call(self->vault, &request, on_key_read, self);
}

static void destroy(struct signer *signer)
{
    struct transit_signer *self = (struct transit_signer *)signer;
    vault_free(self->vault); /* each call that fails sends, and so fails, what was queued behind it */
    vault_check_free(&self->check);
    event_free(self->linger);
    transit_key_free(&self->key);
    memory_free(self->key_path);
    memory_free(self->sign_path);
}

static char *path_for(const struct transit_options *options, const char *action)
{
    OWNED_STRING path = string_format("%s/%s/%s", options->mount, action, options->key);
    return url_join("", path);
}

const struct signer_type transit_signer_type = { .name = "transit",
                                                 .takes_claims = true,
                                                 .publishes_keys = true,
                                                 .keys_may_lag = true,
                                                 .answers_later = true,
                                                 .mint = mint_token,
                                                 .check = check,
                                                 .destroy = destroy };

struct signer *transit_signer_new(struct loop *loop, const struct transit_options *options,
                                  struct error *error)
{
    struct vault *vault = vault_new(loop, &options->vault, error);
    if (!vault)
        return NULL;
    struct transit_signer *self = memory_new(1, sizeof *self);
    self->signer.type = &transit_signer_type;
    self->vault = vault;
    self->check = (struct vault_check){ .signer = &self->signer,
                                        .vault = vault,
                                        .needs_update = true,
                                        .follows_read = true,
                                        .list_paths = list_paths,
                                        .start_trial = start_trial };
    self->typ = options->common.typ;
    self->publish_ahead_s = options->publish_ahead_s;
    self->key_path = path_for(options, "keys");
    self->sign_path = path_for(options, "sign");
    self->linger = must_have(evtimer_new(loop->base, on_lingered, self));
    TAILQ_INIT(&self->queue);
    signer_start(&self->signer, loop, &options->common);
    return &self->signer;
}
