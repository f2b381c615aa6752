/* /auth/NAME: a gateway's question whether a request may reach a service. Only the gate's name and the bearer
 * token are read. What is not remembered goes through issuance. */
#include <stdlib.h>

#include "api/token_call.h"
#include "base/clock.h"
#include "issuance/admissions.h"

enum { ADMISSION_MAX_MS = 60 * 1000 };

enum admitted_by { BY_MEMORY, BY_ISSUING, BY_COUNT };

struct gate_counts {
    char *name;
    uint64_t admitted[BY_COUNT];
    uint64_t refused[REFUSAL_COUNT];
};

/* A question that the table could not answer. */
struct gate_call {
    struct token_call base;
    char *gate;
    struct admission_key key;
    struct text shown; /* the request's own copy goes while the signer works */

    /* Once it is admitted: the values of the three headers, each with its NUL. */
    struct text admission;
    int64_t until_unix_ms;

    /* A page's many requests bring one token at once. They wait for the first, and so cost one issuance. */
    LIST_HEAD(, gate_call) followers;
    LIST_ENTRY(gate_call) link;
};

struct gates {
    uint64_t epoch; /* that the next three belong to */
    struct admissions *table;
    struct gate_counts *counts; /* for each of the policy's gates, in their order */
    size_t count;
    LIST_HEAD(, gate_call) asking;
};

static const struct trust_policy *policy_of(const struct api *api)
{
    return api->issuance->trust ? api->issuance->trust->policy : NULL;
}

static struct gate_counts *counts_of(const struct gates *gates, const char *name)
{
    return gates->count > 0 ? bsearch(&name, gates->counts, gates->count, sizeof *gates->counts, name_order)
                            : NULL;
}

static void free_counts(struct gates *gates)
{
    for (size_t i = 0; i < gates->count; i++)
        memory_free(gates->counts[i].name);
    memory_free(gates->counts);
}

/* Every use of the table comes through here, so nothing in it outlasts what it was judged by. */
static struct gates *current_gates(struct api *api)
{
    struct gates *gates = api->gates;
    uint64_t epoch = api->issuance->loop->epoch;
    if (gates && gates->epoch == epoch)
        return gates;
    if (!gates) {
        gates = api->gates = memory_new(1, sizeof *gates);
        gates->table = admissions_new();
    }
    admissions_clear(gates->table);
    const struct trust_policy *policy = policy_of(api);
    size_t count = policy ? policy->gate_count : 0;
    struct gate_counts *counts = memory_new(count, sizeof *counts);
    for (size_t i = 0; i < count; i++) {
        const struct gate_counts *before = counts_of(gates, policy->gates[i].name);
        if (before)
            counts[i] = *before;
        counts[i].name = string_copy(policy->gates[i].name);
    }
    free_counts(gates);
    gates->counts = counts;
    gates->count = count;
    gates->epoch = epoch;
    return gates;
}

/* Answering */

/* All three headers are always there, so that a gateway never leaves a client's own in place. */
static void admit(const struct call *call, const char *gate, const char *admission, enum admitted_by by)
{
    struct gate_counts *counts = counts_of(call->api->gates, gate);
    if (counts)
        counts->admitted[by]++;
    static const char *const names[] = { "Authorization", "X-Auth-Subject", "X-Auth-Scopes" };
    for (size_t i = 0; i < COUNT_OF(names); i++, admission += strlen(admission) + 1)
        request_add_reply_header(call->request, names[i], admission);
    call_reply(call, 200, NULL, "");
}

/* Gateways pass the body on to strangers, who are not told what a service needs or how we sign. */
static void refuse_call(const struct gate_call *call, const struct refusal *refusal)
{
    struct gate_counts *counts = counts_of(call->base.call.api->gates, call->gate);
    if (counts)
        counts->refused[refusal->reason]++;
    struct refusal told = *refusal;
    if (refusal->reason == REFUSAL_SCOPE || refusal->reason == REFUSAL_AUDIENCE ||
        refusal->reason == REFUSAL_NO_RULE)
        error_set(&told.error,
                  "the token is valid, but does not give access to this service; ask the operator");
    token_call_refuse(&call->base, &told);
}

static void gate_call_free(struct gate_call *call)
{
    memory_free(call->gate);
    text_free(&call->shown);
    text_free(&call->admission);
    token_call_free(&call->base);
}

/* Going through issuance */

static bool read_request(struct token_call *call, struct token_request *request, struct refusal *refusal)
{
    struct gate_call *self = (struct gate_call *)call;
    if (self->shown.length == 0 && !read_bearer_token(call->call.request, &self->shown, refusal))
        return false;
    call->kept = self->shown.length;
    text_add(&request->caller_token, text_string(&self->shown));
    return self->shown.length > 0 || refuse(refusal, REFUSAL_NO_TOKEN, NO_TOKEN_SHOWN);
}

/* A token that we make expires no later than the one shown. */
static void note_admission(struct token_call *base, const struct minted *minted, struct text *body)
{
    (void)body;
    struct gate_call *call = (struct gate_call *)base;
    const struct claims *claims = minted->claims;
    OWNED_TEXT scopes = { 0 };
    strings_join(claims->scopes, " ", &scopes);
    text_free(&call->admission);
    text_add_format(&call->admission, "Bearer %s", minted->token);
    text_add_bytes(&call->admission, "", 1);
    text_add_header_safe(&call->admission, claims->subject);
    text_add_bytes(&call->admission, "", 1);
    text_add_bytes(&call->admission, text_string(&scopes), scopes.length + 1);
    int64_t half_life = (claims->issued_at + claims->expires_at + 1) / 2 * 1000;
    int64_t latest = clock_unix_ms() + ADMISSION_MAX_MS;
    call->until_unix_ms = half_life < latest ? half_life : latest;
}

static void end(struct token_call *base, const struct refusal *refusal)
{
    struct gate_call *call = (struct gate_call *)base;
    struct gates *gates = current_gates(base->call.api);
    const char *admission = call->admission.data;
    if (!refusal)
        admissions_add(gates->table, &call->key, admission, call->admission.length, call->until_unix_ms,
                       instant_now());
    LIST_REMOVE(call, link);
    if (refusal)
        refuse_call(call, refusal);
    else
        admit(&base->call, call->gate, admission, BY_ISSUING);
    for (struct gate_call *follower = LIST_FIRST(&call->followers), *next; follower; follower = next) {
        next = LIST_NEXT(follower, link);
        if (refusal)
            refuse_call(follower, refusal);
        else
            admit(&follower->base.call, call->gate, admission, BY_MEMORY);
        gate_call_free(follower);
    }
    gate_call_free(call);
}

static void ask(const struct call *call, const char *gate, const struct admission_key *key, bool has_token)
{
    static const struct token_route route = { .read = read_request,
                                              .write_token = note_admission,
                                              .end = end };
    struct gates *gates = call->api->gates;
    struct gate_call *self = (struct gate_call *)token_call_new(call, &route, sizeof *self);
    self->base.requester.gate = self->gate = string_copy(gate);
    self->key = *key;
    struct gate_call *leader = has_token ? LIST_FIRST(&gates->asking) : NULL;
    while (leader && memcmp(&leader->key, key, sizeof *key) != 0)
        leader = LIST_NEXT(leader, link);
    if (leader && request_park_unauthenticated(call->request)) {
        LIST_INSERT_HEAD(&leader->followers, self, link);
        return;
    }
    LIST_INSERT_HEAD(&gates->asking, self, link);
    issuance_start(call->api->issuance, &self->base.requester);
}

void serve_gate(const struct call *call)
{
    const char *rest = request_path_after(call->request, GATE_PATH "/");
    OWNED_STRING name = must_have(strndup(rest, strcspn(rest, "/?")));
    request_add_reply_header(call->request, "Cache-Control", "no-store");
    if (!trust_policy_find_gate(policy_of(call->api), name)) {
        call_reply_error(call, 404, "not_found", NO_SUCH_GATE);
        return;
    }
    struct gates *gates = current_gates(call->api);
    OWNED_TEXT token = { 0 };
    struct refusal unused; /* issuance will say it */
    bool has_token = read_bearer_token(call->request, &token, &unused) && token.length > 0;
    struct admission_key key = admissions_key(gates->table, name, text_string(&token), token.length);
    const char *admission = has_token && signer_keys_are_current(call->api->issuance->signer)
                                ? admissions_find(gates->table, &key, instant_now())
                                : NULL;
    if (admission)
        admit(call, name, admission, BY_MEMORY);
    else
        ask(call, name, &key, has_token);
}

void gates_write_metrics(struct api *api, struct text *out)
{
    static const char *const ways[] = { [BY_MEMORY] = "remembered", [BY_ISSUING] = "issued" };
    static const struct gates none;
    const struct gates *gates = policy_of(api) && policy_of(api)->gate_count > 0 ? current_gates(api) : &none;
    struct metric metric =
        metric_begin(out, "gate_admissions_total", "counter", "Requests that a gate admitted.");
    for (size_t i = 0; i < gates->count; i++)
        for (size_t by = 0; by < BY_COUNT; by++)
            metric_sample(&metric, LABELS("gate", gates->counts[i].name, "token", ways[by]),
                          gates->counts[i].admitted[by]);

    metric = metric_begin(out, "gate_refusals_total", "counter", "Requests that a gate refused.");
    for (size_t i = 0; i < gates->count; i++)
        for (size_t reason = 0; reason < REFUSAL_COUNT; reason++)
            if (gates->counts[i].refused[reason] > 0)
                metric_sample(&metric, LABELS("gate", gates->counts[i].name, "reason", refusal_names[reason]),
                              gates->counts[i].refused[reason]);
}

void gates_free(struct gates *gates)
{
    if (!gates)
        return;
    admissions_free(gates->table);
    free_counts(gates);
    memory_free(gates);
}
