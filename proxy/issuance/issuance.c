#include "issuance/issuance.h"

#include <openssl/rand.h>

#include "api/caller.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/time_text.h"
#include "jose/base64url.h"

enum {
    MAX_WAIT_MS = 2000, /* for dependencies */
    JTI_BYTES = 16,
    SIGNING_COST = 4096,      /* about what a request with the signer takes, besides its claims */
    COST_PER_CLAIM_BYTE = 10, /* it is copied, escaped and encoded on its way to Transit */
    COST_PER_CLAIM_ITEM = 48,
};

struct issuance {
    struct call call;
    const struct token_dialect *dialect;
    int64_t started_us;
    int64_t sign_started_us;
    struct job job;
    int64_t queue_deadline;
    struct dependency_waiter waiter;
    uintptr_t
        awaited; /* the dependency that we last waited on; only ever compared, as a reload may free it */
    struct log_waiter log_waiter;
    struct wish wish;
    struct caller caller;
    char *role;
    struct text jti;
    struct mint mint;
    struct text reply; /* holds the token until its audit line is written */
};

static void issuance_free(struct issuance *issuance)
{
    histogram_observe(&issuance->call.api->counts.request_durations[issuance->dialect->route],
                      clock_monotonic_us() - issuance->started_us);
    wish_free(&issuance->wish);
    caller_free(&issuance->caller);
    memory_free(issuance->role);
    text_free(&issuance->jti);
    text_free(&issuance->reply);
    memory_free(issuance);
}

/* The fields that both kinds of audit line start with. An unverified token's claims are never among them. */
#define AUDIT_FIELDS(issuance, decision)                                                                    \
    LOG_STRING("decision", decision), LOG_STRING("route", (issuance)->dialect->path),                       \
        LOG_STRING("peer", (issuance)->caller.peer),                                                        \
        LOG_STRING("certificate", (issuance)->caller.certificate.name),                                     \
        LOG_STRING("certificate_id", (issuance)->caller.certificate.id),                                    \
        LOG_STRING("caller", caller_label(&(issuance)->caller)), LOG_STRING("idp", (issuance)->caller.idp), \
        LOG_STRING("rule", (issuance)->caller.rule), LOG_STRING("role", (issuance)->role)

/* RFC 6749 section 5.2. Some clients fail on any other, and lose the error. */
static void keep_to_oauth_characters(char *description)
{
    for (char *at = description; *at; at++)
        if (*at == '"')
            *at = '\'';
        else if (*at == '\\' || (unsigned char)*at < ' ' || (unsigned char)*at > '~')
            *at = '?';
}

static void refuse(struct issuance *issuance, const struct denial *denial)
{
    enum token_route route = issuance->dialect->route;
    const struct refusal_form *form = &refusal_forms[denial->refusal];
    struct request *request = issuance->call.request;
    LOG(LOG_LEVEL_WARN, "token refused", AUDIT_FIELDS(issuance, "refused"),
        LOG_STRING("reason", form->reason), LOG_NUMBER("status", form->on[route].status),
        LOG_STRING("error", denial->error.text));
    issuance->call.api->counts.refused[route][denial->refusal]++;

    if (denial->retry_after_s > 0) {
        OWNED_STRING seconds = string_format("%d", denial->retry_after_s);
        request_add_reply_header(request, "Retry-After", seconds);
    }
    if (form->on[route].status == 401) /* RFC 6750 section 3.1: no error code if no token was shown */
        request_add_reply_header(request, "WWW-Authenticate",
                                 denial->refusal == REFUSAL_NO_TOKEN
                                     ? "Bearer realm=\"token-issuer-proxy\""
                                     : "Bearer realm=\"token-issuer-proxy\", error=\"invalid_token\"");
    bool discreet = denial->without_addresses && call_hides_addresses(&issuance->call);
    OWNED_STRING description = string_copy(discreet ? denial->without_addresses : denial->error.text);
    if (route == ROUTE_EXCHANGE)
        keep_to_oauth_characters(description);
    call_reply_error(&issuance->call, form->on[route].status, form->on[route].error, description);
    issuance_free(issuance);
}

static bool deny_for_now(struct denial *denial, enum refusal refusal, const char *cause)
{
    *denial = (struct denial){ .retry_after_s = 1 };
    return deny(denial, refusal, "%s; try again", cause);
}

static void shed(struct issuance *issuance, const char *cause)
{
    struct denial denial;
    if (issuance->call.api->closed)
        deny_for_now(&denial, REFUSAL_NOT_READY, "the proxy is stopping");
    else
        deny_for_now(&denial, REFUSAL_OVERLOADED, cause);
    refuse(issuance, &denial);
}

#define LOG_IS_DOWN "the audit log cannot be written"

static void on_audited(bool written, void *arg)
{
    struct issuance *issuance = arg;
    if (!written) { /* the token is wiped, unseen */
        shed(issuance, LOG_IS_DOWN);
        return;
    }
    issuance->call.api->counts.issued[issuance->dialect->route]++;
    call_reply(&issuance->call, 200, CONTENT_JSON, issuance->reply.data);
    issuance_free(issuance);
}

static void on_minted(const struct minted *minted, void *arg)
{
    struct issuance *issuance = arg;
    struct api *api = issuance->call.api;
    histogram_observe(&api->counts.sign_durations, clock_monotonic_us() - issuance->sign_started_us);
    if (minted->status != MINT_OK) {
        bool unavailable = minted->status == MINT_UNAVAILABLE;
        struct denial denial = { unavailable ? REFUSAL_SIGNER_UNAVAILABLE : REFUSAL_SIGNER_ERROR,
                                 .without_addresses =
                                     "the signer failed; the operator can see why in the log",
                                 .retry_after_s =
                                     unavailable ? dependency_retry_after(api->signer->dependency) : 0 };
        error_set(&denial.error, "the signer failed: %s", minted->error);
        refuse(issuance, &denial);
        return;
    }
    issuance->dialect->write_token(minted, &issuance->wish, metadata_service(api->metadata),
                                   &issuance->reply);
    const struct claims *claims = minted->claims;
    struct time_text expiry = timestamp_format(claims->expires_at);
    issuance->log_waiter = (struct log_waiter){ .wake = on_audited, .arg = issuance };
    LOG_AWAITED(&issuance->log_waiter, "token issued", AUDIT_FIELDS(issuance, "issued"),
                LOG_STRING("request_id", issuance->role ? minted->id : NULL), LOG_STRING("jti", claims->jti),
                LOG_LIST("scopes", claims->scopes), LOG_LIST("audiences", claims->audiences),
                LOG_STRING("expires_at", claims->expires_at ? expiry.text : NULL));
}

static bool settle_claims(struct issuance *issuance, const struct grant *grant, struct denial *denial)
{
    const struct api *api = issuance->call.api;
    const struct caller *caller = &issuance->caller;
    if (!wish_settle(&issuance->wish, grant, api->anonymous_grant->ttl_s, metadata_service(api->metadata),
                     denial))
        return false;
    int64_t now = clock_unix_seconds();
    int64_t expires_at = now + issuance->wish.ttl_s;
    if (caller->idp && caller->expires_at < expires_at)
        expires_at = caller->expires_at;
    if (expires_at <= now) /* accepted within the leeway, but ours may not outlive it */
        return deny(denial, REFUSAL_INVALID_TOKEN,
                    "the token has expired, with no time left to pass on; get a new one");

    unsigned char random[JTI_BYTES];
    if (RAND_bytes(random, sizeof random) != 1)
        return deny(denial, REFUSAL_SIGNER_UNAVAILABLE, "OpenSSL has no random numbers");
    base64url_encode(random, sizeof random, &issuance->jti);
    issuance->mint.claims = (struct claims){ .issuer = api->issuer,
                                             .subject = caller->name,
                                             .idp = caller->idp,
                                             .jti = issuance->jti.data,
                                             .audiences = &issuance->wish.audiences,
                                             .scopes = &issuance->wish.scopes,
                                             .issued_at = now,
                                             .expires_at = expires_at };
    return true;
}

static size_t cost_of_list(const struct strings *list)
{
    size_t cost = 0;
    for (size_t i = 0; i < list->count; i++)
        cost += COST_PER_CLAIM_ITEM + COST_PER_CLAIM_BYTE * strlen(list->items[i]);
    return cost;
}

/* From here on the request is its claims, and no longer what the caller sent. */
static bool has_room_to_sign(struct issuance *issuance, struct denial *denial)
{
    if (!log_queue_works())
        return deny_for_now(denial, REFUSAL_OVERLOADED, LOG_IS_DOWN);
    text_free(&issuance->wish.caller_token);
    request_replace_input(issuance->call.request,
                          SIGNING_COST + COST_PER_CLAIM_BYTE * strlen(issuance->caller.name) +
                              cost_of_list(&issuance->wish.scopes) + cost_of_list(&issuance->wish.audiences));
    bool signs_at_once = issuance->call.api->signer->kind == SIGNER_KEY; /* it waits for the log alone */
    return (signs_at_once ? request_may_wait : request_may_wait_with_grant)(issuance->call.request) ||
           deny_for_now(denial, REFUSAL_OVERLOADED, "too many requests are waiting for the signer");
}

/* The signer does not count: it is always tried. */
static bool dependencies_ready(const struct api *api, struct dependency **awaited, struct denial *denial)
{
    struct dependency *dependency;
    TAILQ_FOREACH(dependency, &api->loop->dependencies, link) {
        if (dependency->gates_readiness && dependency->kind != KIND_SIGNER &&
            !dependency_usable(dependency)) {
            *awaited = dependency;
            denial->retry_after_s = dependency_retry_after(dependency);
            if (dependency->kind == KIND_ISSUER)
                denial->without_addresses = "waiting for an issuer; try again";
            return deny(denial, REFUSAL_NOT_READY,
                        "waiting for %s%s; try again, and see /readyz?verbose for why",
                        dependency->kind == KIND_ISSUER ? "the issuer " : "the service ", dependency->name);
        }
    }
    return true;
}

/* One attempt of each dependency is waited for, and all of them within one deadline. */
static bool wait_for(struct issuance *issuance, struct dependency *dependency)
{
    if (!dependency || (uintptr_t)dependency == issuance->awaited ||
        !request_may_wait_unauthenticated(issuance->call.request))
        return false;
    if (!issuance->awaited)
        issuance->waiter.deadline = clock_monotonic_ms() + MAX_WAIT_MS;
    issuance->awaited = (uintptr_t)dependency;
    wish_free(&issuance->wish); /* parsed, an unauthenticated caller's request can be many times its size */
    return dependency_await(dependency, &issuance->waiter);
}

/* Runs again from the top after each wait, since the metadata and the policy may have changed meanwhile. */
static void decide(struct issuance *issuance)
{
    const struct call *call = &issuance->call;
    struct denial denial = { 0 };
    struct dependency *may_help = NULL;
    const struct grant *grant = NULL;
    bool well_formed = issuance->dialect->read_wish(call, &issuance->wish, &denial);
    issuance->caller.showed_token = issuance->wish.caller_token.length > 0;
    if (well_formed && dependencies_ready(call->api, &may_help, &denial))
        grant = caller_identify(&issuance->caller, call, &issuance->wish.caller_token, &may_help, &denial);
    if (!grant) {
        if (!wait_for(issuance, may_help))
            refuse(issuance, &denial);
        return;
    }
    struct signer *signer = call->api->signer;
    if (!caller_within_rate(&issuance->caller, call, &denial) ||
        (signer->kind != SIGNER_PLUGIN && !settle_claims(issuance, grant, &denial)) ||
        !has_room_to_sign(issuance, &denial)) {
        refuse(issuance, &denial);
        return;
    }
    issuance->mint.role = issuance->role = string_copy(grant->role);
    issuance->sign_started_us = clock_monotonic_us();
    signer->mint(signer, &issuance->mint);
}

#define TOO_BUSY "the proxy has more requests than it can serve"

static void schedule(struct issuance *issuance)
{
    const struct call *call = &issuance->call;
    if (call->api->closed || !call_schedule(call, LANE_TOKENS, &issuance->job))
        shed(issuance, TOO_BUSY);
}

static void on_log_caught_up(bool written, void *issuance)
{
    (void)written;
    schedule(issuance);
}

/* Verifying and signing are costly, and every request makes a line: so this is where a flood is held back. */
static void on_turn(void *arg)
{
    struct issuance *issuance = arg;
    if (issuance->call.api->closed || clock_monotonic_ms() > issuance->queue_deadline) {
        shed(issuance, TOO_BUSY);
    } else if (!log_queue_is_behind()) {
        decide(issuance);
    } else if (request_may_wait(issuance->call.request)) {
        issuance->log_waiter = (struct log_waiter){ .wake = on_log_caught_up, .arg = issuance };
        log_queue_add(&(struct text){ 0 }, &issuance->log_waiter);
    } else {
        shed(issuance, TOO_BUSY);
    }
}

static void join_queue(void *arg)
{
    struct issuance *issuance = arg;
    issuance->queue_deadline = clock_monotonic_ms() + MAX_QUEUE_MS;
    schedule(issuance);
}

void issuance_start(const struct call *call, const struct token_dialect *dialect)
{
    struct issuance *issuance = memory_new(1, sizeof *issuance);
    issuance->call = *call;
    issuance->dialect = dialect;
    issuance->started_us = clock_monotonic_us();
    issuance->job = (struct job){ .run = on_turn, .arg = issuance };
    issuance->waiter = (struct dependency_waiter){ .wake = join_queue, .arg = issuance };
    issuance->mint = (struct mint){ .done = on_minted, .arg = issuance };
    caller_init(&issuance->caller, call->request);
    request_add_reply_header(call->request, "Cache-Control", "no-store");
    join_queue(issuance);
}
