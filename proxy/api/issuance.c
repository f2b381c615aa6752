#include "api/issuance.h"

#include <openssl/rand.h>

#include "api/caller.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/log_queue.h"
#include "base/time_text.h"
#include "jose/base64url.h"

enum { MAX_WAIT_MS = 2000, JTI_BYTES = 16 };

struct issuance {
    struct call call;
    const struct token_dialect *dialect;
    int64_t started_us;
    int64_t sign_started_us;
    struct dependency_waiter waiter;
    uintptr_t awaited; /* the driver that we last waited on; only ever compared, as a reload may free it */
    struct wish wish;
    struct caller caller;
    char *role;
    struct text jti;
    struct mint mint;
};

static void issuance_free(struct issuance *issuance)
{
    histogram_observe(&issuance->call.api->counts.request_durations[issuance->dialect->route],
                      clock_monotonic_us() - issuance->started_us);
    wish_free(&issuance->wish);
    caller_free(&issuance->caller);
    memory_free(issuance->role);
    text_free(&issuance->jti);
    memory_free(issuance);
}

/* The fields that both kinds of audit line start with. An unverified token's claims are never among them. */
#define AUDIT_FIELDS(issuance, decision)                                                       \
    LOG_STRING("decision", decision), LOG_STRING("route", (issuance)->dialect->path),          \
        LOG_STRING("peer", request_peer((issuance)->call.request)),                            \
        LOG_STRING("certificate", (issuance)->caller.certificate),                             \
        LOG_STRING("caller", (issuance)->caller.verified            ? (issuance)->caller.name  \
                             : (issuance)->wish.caller_token.length ? "unverified"             \
                                                                    : "anonymous"),            \
        LOG_STRING("idp", (issuance)->caller.verified ? (issuance)->caller.jwt.issuer : NULL), \
        LOG_STRING("rule", (issuance)->caller.rule), LOG_STRING("role", (issuance)->role)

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
    call_reply_error(&issuance->call, form->on[route].status, form->on[route].error, denial->error.text);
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
                                 .retry_after_s = unavailable ? driver_retry_after(api->signer->driver) : 0 };
        error_set(&denial.error, "the signer failed: %s", minted->error);
        refuse(issuance, &denial);
        return;
    }
    const struct claims *claims = minted->claims;
    struct time_text expiry = timestamp_format(claims->expires_at);
    LOG_VITAL("token issued", AUDIT_FIELDS(issuance, "issued"), LOG_STRING("jti", claims->jti),
              LOG_LIST("scopes", claims->scopes), LOG_LIST("audiences", claims->audiences),
              LOG_STRING("expires_at", claims->expires_at ? expiry.text : NULL));
    api->counts.issued[issuance->dialect->route]++;

    OWNED_TEXT body = { 0 };
    issuance->dialect->write_token(minted, &issuance->wish, metadata_service(api->metadata), &body);
    call_reply(&issuance->call, 200, CONTENT_JSON, body.data);
    issuance_free(issuance);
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
    if (caller->verified && caller->jwt.expires_at < expires_at)
        expires_at = caller->jwt.expires_at;
    if (expires_at <= now) /* accepted within the leeway, but ours may not outlive it */
        return deny(denial, REFUSAL_INVALID_TOKEN,
                    "the token has expired, with no time left to pass on; get a new one");

    unsigned char random[JTI_BYTES];
    if (RAND_bytes(random, sizeof random) != 1)
        return deny(denial, REFUSAL_SIGNER_UNAVAILABLE, "OpenSSL has no random numbers");
    base64url_encode(random, sizeof random, &issuance->jti);
    issuance->mint.claims = (struct claims){ .issuer = api->issuer,
                                             .subject = caller->name,
                                             .idp = caller->verified ? caller->jwt.issuer : NULL,
                                             .jti = issuance->jti.data,
                                             .audiences = &issuance->wish.audiences,
                                             .scopes = &issuance->wish.scopes,
                                             .issued_at = now,
                                             .expires_at = expires_at };
    return true;
}

static bool has_room(const struct issuance *issuance, struct denial *denial)
{
    bool crowded = issuance->call.api->signer->kind != SIGNER_KEY &&
                   !request_may_wait_with_grant(issuance->call.request);
    if (!crowded && log_queue_has_room())
        return true;
    denial->retry_after_s = 1;
    return deny(denial, REFUSAL_OVERLOADED, "%s; try again",
                crowded ? "too many requests are waiting for the signer" : "the audit log cannot be written");
}

/* The signer does not count: it is always tried. */
static bool dependencies_ready(const struct api *api, struct driver **awaited, struct denial *denial)
{
    if (api->closed) {
        denial->retry_after_s = 1;
        return deny(denial, REFUSAL_NOT_READY, "the proxy is stopping; try again");
    }
    struct driver *driver;
    TAILQ_FOREACH(driver, &api->supervisor->drivers, link) {
        if (driver->gates_readiness && driver->kind != KIND_SIGNER && !driver_usable(driver)) {
            *awaited = driver;
            denial->retry_after_s = driver_retry_after(driver);
            return deny(denial, REFUSAL_NOT_READY,
                        "waiting for %s%s; try again, and see /readyz?verbose for why",
                        driver->kind == KIND_ISSUER ? "the issuer " : "the service ", driver->name);
        }
    }
    return true;
}

/* One attempt of each dependency is waited for, and all of them within one deadline. */
static bool wait_for(struct issuance *issuance, struct driver *driver)
{
    if (!driver || (uintptr_t)driver == issuance->awaited ||
        !request_may_wait_as_stranger(issuance->call.request))
        return false;
    issuance->awaited = (uintptr_t)driver;
    /* Parsed, a stranger's token can be a hundred times its size; it is parsed again after the wait. */
    jwt_free(&issuance->caller.jwt);
    issuance->caller.jwt = (struct jwt){ 0 };
    return driver_await(driver, &issuance->waiter);
}

/* Runs again from the top after each wait, since the metadata and the policy may have changed meanwhile. */
static void decide(void *arg)
{
    struct issuance *issuance = arg;
    const struct call *call = &issuance->call;
    struct denial denial = { 0 };
    struct driver *may_help = NULL;
    const struct grant *grant = NULL;
    if (dependencies_ready(call->api, &may_help, &denial))
        grant = caller_identify(&issuance->caller, call, &issuance->wish.caller_token, &may_help, &denial);
    if (!grant) {
        if (!wait_for(issuance, may_help))
            refuse(issuance, &denial);
        return;
    }
    struct signer *signer = call->api->signer;
    if (!caller_within_rate(&issuance->caller, call, &denial) || !has_room(issuance, &denial) ||
        (signer->kind != SIGNER_PLUGIN && !settle_claims(issuance, grant, &denial))) {
        refuse(issuance, &denial);
        return;
    }
    issuance->mint.role = issuance->role = string_copy(grant->role);
    issuance->sign_started_us = clock_monotonic_us();
    signer->mint(signer, &issuance->mint);
}

void issuance_start(const struct call *call, const struct token_dialect *dialect)
{
    struct issuance *issuance = memory_new(1, sizeof *issuance);
    issuance->call = *call;
    issuance->dialect = dialect;
    issuance->started_us = clock_monotonic_us();
    issuance->waiter = (struct dependency_waiter){ .wake = decide,
                                                   .arg = issuance,
                                                   .deadline = issuance->started_us / 1000 + MAX_WAIT_MS };
    issuance->mint = (struct mint){ .done = on_minted, .arg = issuance };
    request_add_reply_header(call->request, "Cache-Control", "no-store");
    struct denial denial = { 0 };
    if (dialect->read_wish(call, &issuance->wish, &denial))
        decide(issuance);
    else
        refuse(issuance, &denial);
}
