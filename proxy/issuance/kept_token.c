#include "issuance/kept_token.h"

#include <sys/param.h>

#include "base/clock.h"
#include "jose/jwt.h"
#include "policy/ancestors.h"

enum {
    LEAST_RENEWAL_MS = 200,
    USUAL_LIFE_MS = 5 * 60 * 1000, /* of a token that does not say */
};

static void edition_free(struct edition *edition)
{
    string_release(&edition->token);
    string_release(&edition->jti);
}

static int64_t age_ms(const struct edition *edition)
{
    return instant_elapsed_ms(edition->made_at, instant_now());
}

/* A signer that holds the token renews it, and we follow. */
static bool follows_source(const struct kept_token *kept)
{
    return kept->issuance->defaults.takes_request;
}

/* Each success of such a source is a renewal. */
static uint64_t source_version(const struct kept_token *kept)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each has a source */
    return follows_source(kept) ? kept->source->outcomes[OUTCOME_OK] : 0;
}

/* Why a token of ours is refused though it has not expired, or NULL. Of other tokens we cannot tell. */
static const char *cause_of_death(const struct issuance *issuance, const char *token)
{
    OWNED_JWT jwt = { 0 };
    struct error unused;
    if (!issuance->defaults.takes_claims || !jwt_parse(token, &jwt, &unused))
        return NULL;
    size_t steps = 0;
    if (issuance->trust && ancestors_find_revocation(issuance->trust->policy, jwt.claims, &steps))
        return "its token has been revoked";
    if (jwt_check_signature(&jwt, &issuance->signer->keys, &unused) != SIGNATURE_GOOD)
        return "the key that signed its token has been withdrawn";
    int64_t issued_at = 0;
    if (json_seconds(json_member(jwt.claims, "iat"), &issued_at) &&
        issued_at > clock_unix_seconds() + JWT_LEEWAY_S)
        return "its token is not valid yet, as the clock has been set back";
    return NULL;
}

/* It is unusable from the death of its token until that revives, or another is delivered. */
static void judge(struct kept_token *kept)
{
    const struct issuance *issuance = kept->issuance;
    if (!kept->in_use || (kept->judged && kept->judged_in == issuance->loop->epoch))
        return;
    kept->judged = true;
    kept->judged_in = issuance->loop->epoch;
    const char *cause = cause_of_death(issuance, kept->in_use);
    int64_t left_ms = kept->latest.life_ms - age_ms(&kept->latest);
    bool dead = cause || (kept->dead && (kept->undelivered || left_ms <= 0));
    if (dead == kept->dead)
        return;
    kept->dead = dead;
    dependency_observe(kept->dependency,
                       &(struct attempt_result){ .outcome = dead ? OUTCOME_TRANSIENT : OUTCOME_OK,
                                                 .error = cause,
                                                 .valid_ms = left_ms,
                                                 .invalidates = dead });
    dependency_hurry(kept->dependency, 0);
}

/* Delivering */

/* Whether anyone has had a token from us, in this way or in another. */
static bool has_supplied(const struct kept_token *kept)
{
    const struct dependency *each;
    TAILQ_FOREACH(each, &kept->issuance->loop->dependencies, link)
        if (each->kind == kept->options.kind && each->machine.resolved)
            return true;
    const struct issuance_route *route;
    STAILQ_FOREACH(route, &kept->issuance->routes, link)
        if (route != kept->options.route && route->issued > 0)
            return true;
    return false;
}

static void end_attempt(struct kept_token *kept, enum outcome outcome, const char *error)
{
    int64_t age = age_ms(&kept->latest);
    struct attempt_result result = { .outcome = outcome, .error = error };
    result.refresh_ms =
        kept->options.once ? DEPENDENCY_NEVER : MAX(kept->latest.renewal_ms - age, LEAST_RENEWAL_MS);
    result.valid_ms = MAX(kept->latest.life_ms - age, 1);
    if (outcome == OUTCOME_PERMANENT && (kept->options.need == NEED_NOTHING || has_supplied(kept)))
        result.outcome = OUTCOME_FIXABLE; /* an exit would cut the others off */
    if (kept->options.need == NEED_ANSWER && (outcome == OUTCOME_OK || kept->refused))
        kept->dependency->gates_readiness = false;
    dependency_finish(kept->dependency, &result);
}

static enum outcome put_to_use(struct kept_token *kept, struct error *error)
{
    const struct kept_options *options = &kept->options;
    enum outcome outcome =
        options->deliver ? options->deliver(options->arg, &kept->latest, error) : OUTCOME_OK;
    if (outcome == OUTCOME_OK && !options->once) {
        string_release(&kept->in_use);
        kept->in_use = string_copy(kept->latest.token);
        kept->judged = false;
    }
    return outcome;
}

static void deliver(struct kept_token *kept)
{
    struct error error = { "" };
    enum outcome outcome = put_to_use(kept, &error);
    kept->undelivered = outcome != OUTCOME_OK;
    kept->dead &= kept->undelivered;
    end_attempt(kept, outcome, error.text);
}

bool kept_token_deliver_again(struct kept_token *kept)
{
    struct error error;
    if (put_to_use(kept, &error) == OUTCOME_OK) {
        if (kept->undelivered)
            dependency_hurry(kept->dependency, 0);
        return true;
    }
    if (dependency_usable(kept->dependency) || !kept->undelivered) {
        kept->undelivered = true;
        dependency_observe(
            kept->dependency,
            &(struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error.text, .invalidates = true });
    }
    return false;
}

/* Asking for the token */

static bool read_request(struct requester *requester, struct token_request *request, struct refusal *refusal)
{
    (void)refusal;
    const struct token_request *wanted = ((struct kept_token *)requester)->options.request;
    strings_add_all(&request->scopes, &wanted->scopes);
    strings_add_all(&request->audiences, &wanted->audiences);
    request->is_kept_service_token = wanted->is_kept_service_token;
    return true;
}

/* The operator asked for it. */
static bool admit_anonymous(struct requester *requester, struct refusal *refusal)
{
    (void)requester, (void)refusal;
    return true;
}

/* To wait for a dependency would force an attempt. */
static bool may_wait(struct requester *requester, enum wait wait)
{
    (void)requester;
    return wait != WAIT_FOR_DEPENDENCY;
}

static void format(struct requester *requester, const struct minted *minted, struct text *answer)
{
    (void)answer;
    struct kept_token *kept = (struct kept_token *)requester;
    const struct claims *claims = minted->claims;
    struct edition *next = &kept->next;
    kept->source_version = source_version(kept); /* we may have waited for it */
    next->token = string_copy(minted->token);
    next->jti = string_copy(claims->jti);
    next->made_at = minted->life_ms ? instant_now() : kept->asked_at;
    int64_t now = next->made_at.unix_ms;
    next->expires_at = claims->expires_at ? claims->expires_at : (now + USUAL_LIFE_MS) / 1000;
    next->life_ms = minted->life_ms ? minted->life_ms : next->expires_at * 1000 - now;
    /* The signer has dated it just now, by a clock that may not be ours. */
    if (!minted->life_ms && claims->issued_at > 0 && claims->expires_at > claims->issued_at) {
        next->life_ms = next->expires_at * 1000 - signer_time_ms(claims->issued_at, now);
        next->expires_at = (now + next->life_ms) / 1000;
    }
    next->renewal_ms = follows_source(kept) ? next->life_ms : with_jitter(next->life_ms / 2);
}

static enum outcome outcome_of(enum refusal_reason reason, bool from_settings)
{
    if (reason == REFUSAL_NOT_READY || reason == REFUSAL_OVERLOADED || reason == REFUSAL_SIGNER_UNAVAILABLE)
        return OUTCOME_TRANSIENT;
    return from_settings && (reason == REFUSAL_AUDIENCE || reason == REFUSAL_TOO_LARGE) ? OUTCOME_PERMANENT
                                                                                        : OUTCOME_FIXABLE;
}

static bool is_denial(enum refusal_reason reason)
{
    return reason == REFUSAL_SIGNER_REFUSED || reason == REFUSAL_SCOPE || reason == REFUSAL_AUDIENCE ||
           reason == REFUSAL_NO_RULE || reason == REFUSAL_REVOKED;
}

static void finish(struct requester *requester, const struct text *answer, const struct refusal *refusal)
{
    struct kept_token *kept = (struct kept_token *)requester;
    kept->state = KEPT_RESTING;
    kept->refused = !answer && is_denial(refusal->reason);
    if (!answer) {
        edition_free(&kept->next);
        end_attempt(kept, outcome_of(refusal->reason, kept->issuance->defaults.takes_claims),
                    refusal->error.text);
    } else if (age_ms(&kept->next) >= kept->next.life_ms) {
        edition_free(&kept->next);
        end_attempt(kept, OUTCOME_FIXABLE,
                    "the token has already expired; check the clocks and its lifetime");
    } else {
        edition_free(&kept->latest);
        kept->latest = kept->next;
        kept->next = (struct edition){ 0 };
        deliver(kept);
    }
}

bool kept_token_is_settled(const struct kept_token *kept)
{
    return kept->dependency->machine.resolved || !kept->dependency->gates_readiness;
}

/* What it needs and lacks, or NULL. */
static const struct dependency *obstacle_of(const struct kept_token *kept)
{
    const struct dependency *awaited = issuance_awaited(kept->issuance);
    return awaited ? awaited : dependency_usable(kept->source) ? NULL : kept->source;
}

/* Only a request makes a failing source try again at once, and tells a refusal from an outage. */
static bool is_awaited(const struct kept_token *kept)
{
    return kept->dependency->machine.waiter_count > 0 ||
           (kept->options.need == NEED_ANSWER && !kept_token_is_settled(kept));
}

static void proceed(struct kept_token *kept)
{
    const struct dependency *obstacle =
        is_awaited(kept) ? issuance_awaited(kept->issuance) : obstacle_of(kept);
    kept->state = !obstacle ? KEPT_ISSUING : obstacle->machine.failing ? KEPT_BLOCKED : KEPT_PARKED;
    if (kept->state == KEPT_BLOCKED) {
        struct error error;
        error_set(&error, "waiting for %s: %s", obstacle->name, dependency_cause(obstacle));
        end_attempt(kept, OUTCOME_TRANSIENT, error.text);
    } else if (kept->state == KEPT_ISSUING) {
        kept->source_version = source_version(kept);
        kept->asked_at = instant_now();
        issuance_start(kept->issuance, &kept->requester);
    }
}

/* A mistake of the operator's is said at once, though the signer may take long. Returns whether to go on. */
static bool prepare(struct kept_token *kept)
{
    struct error error = { "" };
    enum outcome outcome =
        kept->options.prepare ? kept->options.prepare(kept->options.arg, &error) : OUTCOME_OK;
    if (outcome == OUTCOME_OK && !kept->issuance->loop->single_attempt)
        return true;
    dependency_finish(kept->dependency, &(struct attempt_result){ .outcome = outcome, .error = error.text });
    return false;
}

static void attempt(void *arg)
{
    struct kept_token *kept = arg;
    if (kept->dependency->machine.attempts == 1 && !prepare(kept))
        return;
    if (kept->undelivered && age_ms(&kept->latest) < kept->latest.renewal_ms &&
        kept->source_version == source_version(kept) && !cause_of_death(kept->issuance, kept->latest.token))
        deliver(kept);
    else
        proceed(kept);
}

/* The signer gives up a token that its issuer no longer accepts, and so do we. */
static void follow_loss(struct kept_token *kept)
{
    if (follows_source(kept) && kept->options.need != NEED_TOKEN && kept->source->machine.failing &&
        !dependency_usable(kept->source) && dependency_usable(kept->dependency))
        dependency_observe(kept->dependency,
                           &(struct attempt_result){ .outcome = OUTCOME_TRANSIENT,
                                                     .error = dependency_cause(kept->source),
                                                     .invalidates = true });
}

static void on_change(void *arg)
{
    struct kept_token *kept = arg;
    judge(kept);
    follow_loss(kept);
    bool outdated = kept->state == KEPT_RESTING && kept->dependency->machine.attempts > 0 &&
                    !kept->options.once && kept->source_version != source_version(kept);
    if (kept->state == KEPT_PARKED)
        proceed(kept);
    else if ((kept->state == KEPT_BLOCKED || outdated) && !obstacle_of(kept))
        dependency_hurry(kept->dependency, 0);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)notes;
    text_add(found, ((const struct kept_token *)arg)->options.description);
}

struct kept_token *kept_token_new(struct issuance *issuance, const struct kept_options *options,
                                  struct error *error)
{
    static const struct requester_hooks hooks = { .read = read_request,
                                                  .admit_anonymous = admit_anonymous,
                                                  .may_wait = may_wait,
                                                  .format = format,
                                                  .finish = finish };
    struct refusal refusal = { 0 };
    struct dependency *source = issuance_source(issuance, options->request, options->known_audiences,
                                                options->need == NEED_TOKEN, &refusal);
    if (!source) {
        *error = refusal.error;
        return NULL;
    }
    struct kept_token *kept = memory_new(1, sizeof *kept);
    *kept =
        (struct kept_token){ .requester = { .hooks = &hooks, .route = options->route, .file = options->file },
                             .issuance = issuance,
                             .options = *options,
                             .subscriber = { .on_change = on_change, .arg = kept },
                             .source = source };
    struct dependency_options dependency = { .kind = options->kind,
                                             .name = options->name,
                                             .gates_readiness = options->need != NEED_NOTHING,
                                             .policy = policy_for_lease(options->backoff),
                                             .attempt = attempt,
                                             .describe = describe,
                                             .arg = kept };
    dependency.policy.defer_forced = false; /* one who comes too soon gets the last answer */
    kept->dependency = dependency_new(issuance->loop, &dependency);
    loop_subscribe(issuance->loop, &kept->subscriber);
    return kept;
}

const char *kept_token_value(const struct kept_token *kept)
{
    return dependency_usable(kept->dependency) ? kept->in_use : NULL;
}

void kept_token_renew(struct kept_token *kept)
{
    if (!kept->dependency->machine.stopped) /* or the source may be gone */
        dependency_hurry(follows_source(kept) ? kept->source : kept->dependency, 0);
}

void kept_token_stop(struct kept_token *kept)
{
    loop_unsubscribe(&kept->subscriber);
    dependency_stop(kept->dependency);
}

void kept_token_free(struct kept_token *kept)
{
    if (!kept)
        return;
    kept_token_stop(kept);
    dependency_free(kept->dependency);
    edition_free(&kept->next);
    edition_free(&kept->latest);
    memory_free(kept->in_use);
    memory_free(kept);
}
