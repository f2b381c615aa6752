#include "issuance/issuance.h"

#include <openssl/rand.h>

#include "base/clock.h"
#include "base/log.h"
#include "issuance/callers.h"
#include "jose/base64url.h"

enum {
    MAX_WAIT_MS = 2000, /* for dependencies */
    JTI_BYTES = 16,
    MAX_SIGNINGS = 3,        /* for one request at a gate */
    SIGNING_COST = 3072,     /* about what a request with the signer takes, besides its claims */
    COST_PER_CLAIM_BYTE = 8, /* it is copied and encoded on its way to Transit */
};

#define LOG_IS_DOWN "the audit log cannot be written"
#define TOO_BUSY "the proxy has more requests than it can serve"

/* One request, from its start to its answer. */
struct task {
    struct issuance *issuance;
    struct requester *requester;
    int64_t started_us;
    int64_t sign_started_us;

    struct job job;
    int64_t queue_deadline;
    struct dependency_waiter waiter;
    uintptr_t awaited; /* the dependency that we last waited on; only compared, as a reload may free it */
    struct log_waiter log_waiter;

    bool showed_token;
    char *service;  /* that it names, if that is a name */
    uint64_t epoch; /* of the loop, when it was decided */
    unsigned signings;
    struct decision decision;
    struct text jti;
    struct mint mint;
    struct certificate_record certificate;
    struct text answer; /* holds the token or certificate until its audit line is written */
};

/* The end: an audit line, and then the answer */

static void forget_decision(struct task *task)
{
    decision_free(&task->decision);
    string_release(&task->service);
    text_free(&task->jti);
    text_free(&task->answer);
    strings_free(&task->certificate.names);
    task->mint = (struct mint){ 0 };
}

static void finish(struct task *task, const struct refusal *refusal)
{
    struct requester *requester = task->requester;
    if (refusal)
        requester->route->refused[refusal->reason]++;
    histogram_observe(&requester->route->durations, clock_monotonic_us() - task->started_us);
    requester->hooks->finish(requester, refusal ? NULL : &task->answer, refusal);
    forget_decision(task);
    memory_free(task);
}

static const char *caller_label(const struct task *task)
{
    return task->decision.idp ? task->decision.caller : task->showed_token ? "unverified" : "anonymous";
}

/* The fields that both kinds of audit line start with. An unverified token's claims are never among them. */
#define AUDIT_FIELDS(task, outcome)                                                               \
    LOG_STRING("decision", outcome), LOG_STRING("route", (task)->requester->route->name),         \
        LOG_STRING("peer", (task)->requester->peer), LOG_STRING("file", (task)->requester->file), \
        LOG_STRING("gate", (task)->requester->gate), LOG_STRING("service", (task)->service),      \
        LOG_STRING("certificate", (task)->requester->certificate),                                \
        LOG_STRING("certificate_id", (task)->requester->certificate_id),                          \
        LOG_STRING("caller", caller_label(task)), LOG_STRING("idp", (task)->decision.idp),        \
        LOG_STRING("rule", (task)->decision.rule), LOG_STRING("role", (task)->mint.role),         \
        LOG_STRING("shown_jti", (task)->decision.shown_jti)

static void end_refused(struct task *task, const struct refusal *refusal)
{
    struct requester *requester = task->requester;
    struct log_ration *ration = &requester->route->rations[refusal->reason];
    if (!requester->route->is_public || ration_allows(ration, clock_monotonic_ms())) {
        int status =
            requester->hooks->status_of ? requester->hooks->status_of(requester, refusal->reason) : 0;
        LOG(LOG_LEVEL_WARN, requester->inquiry ? requester->inquiry->refused : "token refused",
            AUDIT_FIELDS(task, "refused"), LOG_STRING("reason", refusal_names[refusal->reason]),
            { .name = "status", .number = status, .is_number = status > 0 },
            LOG_STRING("error", refusal->error.text), LOG_STRING("deny", task->decision.denied_by),
            LOG_STRING("revoked", task->decision.revoked_by),
            LOG_STRING("detail", task->decision.why_nothing), ration_suppressed(ration));
    }
    finish(task, refusal);
}

static void shed(struct task *task, const char *cause)
{
    bool closed = task->issuance->closed;
    struct refusal refusal = { closed ? REFUSAL_NOT_READY : REFUSAL_OVERLOADED, .retry_after_s = 1 };
    error_set(&refusal.error, "%s; try again", closed ? "the proxy is stopping" : cause);
    end_refused(task, &refusal);
}

static void join_queue(void *arg);

static void on_audited(bool written, void *arg)
{
    struct task *task = arg;
    if (task->requester->inquiry)
        task->issuance->certificates_issued += written;
    else
        task->requester->route->issued += written;
    /* Signing takes time, and nothing judges a gate's answer after us. */
    bool outdated = task->requester->gate && (task->epoch != task->issuance->loop->epoch ||
                                              task->decision.claims.expires_at <= clock_unix_seconds());
    if (!written) { /* the token is wiped, unseen */
        shed(task, LOG_IS_DOWN);
    } else if (!outdated) {
        finish(task, NULL);
    } else if (++task->signings < MAX_SIGNINGS) {
        forget_decision(task);
        join_queue(task);
    } else {
        shed(task, "each token was out of date by the time it was signed");
    }
}

/* Signing */

static void end_unsigned(struct task *task, const struct minted *minted)
{
    struct refusal refusal = { .without_addresses =
                                   "the signer failed; the operator can see why in the log" };
    refusal.reason = minted->status == MINT_REFUSED            ? REFUSAL_SIGNER_REFUSED
                     : minted->status == MINT_REFUSED_SCOPE    ? REFUSAL_SCOPE
                     : minted->status == MINT_REFUSED_AUDIENCE ? REFUSAL_AUDIENCE
                     : minted->status == MINT_UNAVAILABLE      ? REFUSAL_SIGNER_UNAVAILABLE
                                                               : REFUSAL_SIGNER_ERROR;
    const struct dependency *dependency = task->issuance->signer->dependency; /* a guard may have none */
    if (minted->status == MINT_UNAVAILABLE)
        refusal.retry_after_s = dependency ? dependency_retry_after(dependency) : 1;
    error_set(&refusal.error, "the signer failed: %s", minted->error);
    end_refused(task, &refusal);
}

static void on_minted(const struct minted *minted, void *arg)
{
    struct task *task = arg;
    histogram_observe(&task->issuance->sign_durations, clock_monotonic_us() - task->sign_started_us);
    if (minted->status != MINT_OK) {
        end_unsigned(task, minted);
        return;
    }
    if (task->issuance->defaults.takes_claims &&
        strlen(minted->token) > task->decision.max_size) { /* by a large key */
        struct refusal refusal = { 0 };
        refuse_too_large(&refusal);
        end_refused(task, &refusal);
        return;
    }
    task->requester->hooks->format(task->requester, minted, &task->answer);
    const struct claims *claims = minted->claims;
    struct time_text expiry = timestamp_format(claims->expires_at);
    task->log_waiter = (struct log_waiter){ .wake = on_audited, .arg = task };
    LOG_AWAITED(&task->log_waiter, "token issued", AUDIT_FIELDS(task, "issued"),
                LOG_STRING("request_id", task->mint.role ? minted->id : NULL),
                LOG_STRING("subject", task->decision.subject), LOG_STRING("jti", claims->jti),
                LOG_LIST("scopes", claims->scopes), LOG_LIST("audiences", claims->audiences),
                LOG_STRING("expires_at", claims->expires_at ? expiry.text : NULL));
}

static bool may_wait(const struct task *task, enum wait wait)
{
    return !task->requester->hooks->may_wait || task->requester->hooks->may_wait(task->requester, wait);
}

/* From here on the request is its claims, and no longer what the caller sent. */
static void sign(struct task *task)
{
    const struct decision *decision = &task->decision;
    struct signer *signer = task->issuance->signer;
    if (task->requester->hooks->granted)
        task->requester->hooks->granted(task->requester, SIGNING_COST +
                                                             COST_PER_CLAIM_BYTE * decision->payload.length +
                                                             strlen(decision->caller));
    if (!log_queue_works()) {
        shed(task, LOG_IS_DOWN);
    } else if (!may_wait(task, signer->type->answers_later ? WAIT_FOR_SIGNER : WAIT_FOR_TURN)) {
        shed(task, "too many requests are waiting for the signer");
    } else {
        task->mint = (struct mint){ &decision->claims, &decision->payload, decision->role, on_minted, task };
        task->sign_started_us = clock_monotonic_us();
        signer->type->mint(signer, &task->mint);
    }
}

static void audit_certificate(struct task *task)
{
    if (!log_queue_works()) {
        shed(task, LOG_IS_DOWN);
    } else if (!may_wait(task, WAIT_FOR_TURN)) {
        shed(task, TOO_BUSY);
    } else {
        task->log_waiter = (struct log_waiter){ .wake = on_audited, .arg = task };
        LOG_AWAITED(&task->log_waiter, CERTIFICATE_ISSUED, AUDIT_FIELDS(task, "issued"),
                    CERTIFICATE_FIELDS(&task->certificate));
    }
}

/* Deciding. Where a fetch could change a refusal, `may_help` is set to the dependency that would make it. */

struct dependency *issuance_awaited(const struct issuance *issuance)
{
    struct dependency *each;
    TAILQ_FOREACH(each, &issuance->loop->dependencies, link)
        if (each->gates_readiness && dependency_traits[each->kind].awaited && !dependency_usable(each))
            return each;
    return NULL;
}

static bool refuse_until_ready(struct dependency *awaited, struct dependency **may_help,
                               struct refusal *refusal)
{
    *may_help = awaited;
    const struct dependency_traits *traits = &dependency_traits[awaited->kind];
    refusal->retry_after_s = dependency_retry_after(awaited);
    if (traits->awaited_unnamed)
        (void)snprintf(refusal->without_addresses, sizeof refusal->without_addresses,
                       "waiting for %s; try again", traits->awaited_unnamed);
    return refuse(refusal, REFUSAL_NOT_READY, "waiting for %s %s; try again, and see /readyz?verbose for why",
                  traits->awaited, awaited->name);
}

/* Only a caller who has a grant is charged, so nobody can spend another's share. A token of ours at a gate
 * has none: it was paid for when it was issued. */
static bool within_rate(const struct task *task, struct refusal *refusal)
{
    const struct requester *requester = task->requester;
    const char *name = task->decision.idp          ? task->decision.caller
                       : requester->certificate_id ? requester->certificate_id
                                                   : requester->peer;
    if (!task->issuance->rate_limit || !task->decision.has_grant || !name)
        return true;
    refusal->retry_after_s =
        rate_limit_take(task->issuance->rate_limit, task->decision.idp, name, clock_monotonic_us());
    return refusal->retry_after_s == 0 ||
           refuse(refusal, REFUSAL_RATE_LIMITED,
                  "this caller asks for tokens too fast; reuse one until it expires");
}

static bool draw_jti(struct issuance *issuance, struct text *jti)
{
    if (issuance->random_left < JTI_BYTES) {
        if (RAND_bytes(issuance->random, sizeof issuance->random) != 1)
            return false;
        issuance->random_left = sizeof issuance->random;
    }
    issuance->random_left -= JTI_BYTES;
    base64url_encode(issuance->random + issuance->random_left, JTI_BYTES, jti);
    return true;
}

static bool decide_for(struct task *task, struct decision_input input, struct dependency **may_help,
                       struct refusal *refusal)
{
    const struct issuance *issuance = task->issuance;
    OWNED_JWT jwt = { 0 };
    struct caller caller;
    if (task->showed_token
            ? !caller_verify(issuance->signer, issuance->trust, &input, &jwt, &caller, may_help, refusal)
            : !task->requester->hooks->admit_anonymous(task->requester, refusal))
        return false;

    const struct signer *signer = issuance->signer;
    if (signer->type->keys_expire && (!signer_keys_are_current(signer) || signer->last_expiry <= input.now))
        return refuse_without_signers_keys(signer, REFUSAL_SIGNER_UNAVAILABLE, may_help, refusal);
    input.last_expiry = signer->last_expiry;

    if (issuance->defaults.takes_claims && !draw_jti(task->issuance, &task->jti))
        return refuse(refusal, REFUSAL_SIGNER_UNAVAILABLE, "OpenSSL has no random numbers");
    input.caller = task->showed_token ? &caller : NULL;
    input.jti = task->jti.data;
    bool granted = decide(&input, &task->decision, refusal);
    if (!granted && input.gate) /* at a gate, only a new token counts towards the limit */
        return false;
    return within_rate(task, refusal) && granted;
}

static bool inquire(struct task *task, const struct decision_input *input, struct dependency **may_help,
                    struct refusal *refusal)
{
    struct inquiry inquiry = { task->issuance,     *input, task->started_us, &task->decision, &task->answer,
                               &task->certificate, NULL };
    bool answered = task->requester->inquiry->judge(&inquiry, refusal);
    *may_help = inquiry.may_help;
    return answered;
}

static bool authorize(struct task *task, struct dependency **may_help, struct refusal *refusal)
{
    const struct issuance *issuance = task->issuance;
    struct requester *requester = task->requester;
    CLEANUP(token_request_free) struct token_request request = { 0 };
    bool well_formed = requester->hooks->read(requester, &request, refusal);
    task->showed_token = request.caller_token.length > 0;
    if (!well_formed)
        return false;
    if (trust_is_awaited(issuance->trust))
        return refuse(refusal, REFUSAL_NOT_READY, TRUST_IS_AWAITED);
    if (trust_is_outdated(issuance->trust)) {
        refusal->retry_after_s = 1;
        return refuse(
            refusal, REFUSAL_NOT_READY,
            "the trust policy has not been confirmed for an hour; try again, or see /readyz?verbose");
    }
    const struct service *service = metadata_service(issuance->metadata);
    struct strings audiences = service ? service_audiences(service) : (struct strings){ 0 };
    struct decision_input input = { .defaults = &issuance->defaults,
                                    .usual_audiences = &audiences,
                                    .policy = issuance->trust ? issuance->trust->policy : NULL,
                                    .request = &request,
                                    .now = clock_unix_seconds() };
    input.gate = requester->gate ? trust_policy_find_gate(input.policy, requester->gate) : NULL;
    if (requester->gate && !input.gate) /* a reload took it while we waited */
        return refuse(refusal, REFUSAL_UNKNOWN_GATE, NO_SUCH_GATE);
    input.has_services = trust_has_services(issuance->trust);
    const char *named = requester->service   ? requester->service
                        : input.has_services ? token_request_service(&request)
                                             : NULL;
    input.service = trust_find_service(issuance->trust, named);
    if (!task->service && named && is_service_name(named))
        task->service = string_copy(named);
    task->epoch = issuance->loop->epoch;
    struct dependency *awaited = issuance_awaited(issuance);
    if (awaited)
        return refuse_until_ready(awaited, may_help, refusal);
    if (named && !input.gate && (*may_help = trust_services_awaited(issuance->trust))) {
        refusal->retry_after_s = dependency_retry_after(*may_help);
        return refuse(refusal, REFUSAL_NOT_READY,
                      "waiting for the cluster's AccessPolicies; try again, and see /readyz?verbose for why");
    }
    return requester->inquiry ? inquire(task, &input, may_help, refusal)
                              : decide_for(task, input, may_help, refusal);
}

/* Waiting */

/* One attempt of each dependency is waited for, and all of them within one deadline. */
static bool wait_for(struct task *task, struct dependency *dependency)
{
    bool came_too_late = task->waiter.patient && task->waiter.joined;
    if (!dependency || ((uintptr_t)dependency == task->awaited && !came_too_late) ||
        !may_wait(task, WAIT_FOR_DEPENDENCY))
        return false;
    if (!task->awaited)
        task->waiter.deadline = clock_monotonic_ms() + MAX_WAIT_MS;
    task->awaited = (uintptr_t)dependency;
    return dependency_await(dependency, &task->waiter);
}

static void schedule(struct task *task)
{
    struct scheduler *scheduler = task->issuance->loop->scheduler;
    if (!task->issuance->closed && scheduler_has_time(scheduler, LANE_TOKENS))
        task->job.run(task);
    else if (!task->issuance->closed && may_wait(task, WAIT_FOR_TURN))
        scheduler_defer(scheduler, LANE_TOKENS, &task->job);
    else
        shed(task, TOO_BUSY);
}

static void on_log_caught_up(bool written, void *task)
{
    (void)written;
    schedule(task);
}

/* Verifying and signing are costly, and every token makes a line: so this is where a flood is held back.
 * It runs from the top after each wait, since the metadata and the policy may have changed meanwhile. */
static void on_turn(void *arg)
{
    struct task *task = arg;
    struct refusal refusal = { 0 };
    struct dependency *may_help = NULL;
    bool wants_token = !task->requester->inquiry;
    bool is_audited = wants_token || task->requester->inquiry->certifies;
    bool behind = is_audited && log_queue_is_behind(); /* a slow log must not keep a revocation from guards */
    if (task->issuance->closed || clock_monotonic_ms() > task->queue_deadline ||
        (behind && !may_wait(task, WAIT_FOR_TURN))) {
        shed(task, TOO_BUSY);
    } else if (behind) {
        task->log_waiter = (struct log_waiter){ .wake = on_log_caught_up, .arg = task };
        log_queue_add(&(struct text){ 0 }, &task->log_waiter);
    } else if (authorize(task, &may_help, &refusal)) {
        if (wants_token)
            sign(task);
        else if (is_audited)
            audit_certificate(task);
        else
            finish(task, NULL);
    } else if (!wait_for(task, may_help)) {
        end_refused(task, &refusal);
    }
}

static void join_queue(void *arg)
{
    struct task *task = arg;
    task->queue_deadline = clock_monotonic_ms() + MAX_QUEUE_MS;
    schedule(task);
}

void issuance_start(struct issuance *issuance, struct requester *requester)
{
    struct task *task = memory_new(1, sizeof *task);
    task->issuance = issuance;
    task->requester = requester;
    task->started_us = clock_monotonic_us();
    task->job = (struct job){ .run = on_turn, .arg = task };
    task->waiter = (struct dependency_waiter){ .wake = join_queue, .arg = task };
    task->waiter.patient = requester->inquiry && requester->inquiry->needs_fresh_attempt;
    join_queue(task);
}

void issuance_add_route(struct issuance *issuance, struct issuance_route *route)
{
    if (STAILQ_EMPTY(&issuance->routes))
        STAILQ_INIT(&issuance->routes);
    STAILQ_INSERT_TAIL(&issuance->routes, route, link);
}

struct dependency *issuance_source(struct issuance *issuance, const struct token_request *request,
                                   const struct strings *known_audiences, bool vital, struct refusal *refusal)
{
    struct signer *signer = issuance->signer;
    struct decision_input input = { .defaults = &issuance->defaults,
                                    .usual_audiences =
                                        known_audiences->count > 0 ? known_audiences : &request->audiences,
                                    .request = request,
                                    .jti = SAMPLE_JTI };
    OWNED_DECISION decision = { 0 };
    if (!decide(&input, &decision, refusal))
        return NULL;
    return signer->type->keep ? signer->type->keep(signer, &decision.claims, vital) : signer->dependency;
}
