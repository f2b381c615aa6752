#include "vault/reply.h"

#include <stdio.h>

#include "base/redact.h"
#include "http_client/failure.h"

enum { MAX_LEASE_S = 365 * 24 * 3600, MAX_QUOTED = 400 };

struct meaning {
    long status;
    const char *saying; /* in Vault's first error; NULL for any */
    enum vault_problem problem;
    const char *summary;
    const char *fix;
};

/* The first that fits. Vault has no error codes, so only its words tell apart the causes of one status. */
static const struct meaning meanings[] = {
    { 503, "sealed", VAULT_UNAVAILABLE, "Vault is sealed or not initialised", "unseal it" },
    { 503, "no active Vault instance", VAULT_NOT_YET, "Vault has no leader", "check the cluster's quorum" },
    { 412, NULL, VAULT_NOT_YET, "this Vault node has not caught up", "check the cluster's replication" },
    { 500, "active cluster node not found", VAULT_NOT_YET, "Vault has no leader",
      "check the cluster's quorum" },
    { 500, "leader", VAULT_NOT_YET, "Vault is changing its leader", "check the cluster's quorum" },
    { 500, "forward", VAULT_NOT_YET, "Vault cannot reach its leader", "check the cluster's quorum" },
    { 403, "invalid token", VAULT_DEAD_TOKEN, "the Vault token is expired, revoked or invalid",
      "check VAULT_TOKEN, the agent that writes VAULT_TOKEN_FILE, or the login role's token limits" },
    { 403, NULL, VAULT_DENIED, "the Vault policy does not allow this",
      "grant the path to our token's policy, or replace the token: OpenBao says this of an expired one too" },
    { 404, "no handler for route", VAULT_NOT_FOUND, "nothing is mounted there in Vault",
      "enable the engine or correct the mount's name" },
    { 404, NULL, VAULT_NOT_FOUND, "the key or role does not exist in Vault",
      "create it or correct its name" },
    { 400, "key not found", VAULT_NOT_FOUND, "the key does not exist in Vault",
      "create it or correct its name" },
};

static const struct meaning *find_meaning(long status, const char *said)
{
    static const struct meaning busy = { 0, NULL, VAULT_UNAVAILABLE, "Vault cannot serve now",
                                         "see its log" };
    static const struct meaning other = { 0, NULL, VAULT_REJECTED, "Vault rejected the request",
                                          "check VAULT_ADDR, the mount and the role" };
    for (size_t i = 0; i < COUNT_OF(meanings); i++)
        if (meanings[i].status == status && (!meanings[i].saying || strstr(said, meanings[i].saying)))
            return &meanings[i];
    return outcome_of_status(status) == OUTCOME_TRANSIENT ? &busy : &other;
}

/* For a reply without Vault's "errors". NULL if it may be Vault's all the same. */
static const struct meaning *find_barrier(const struct fetch_result *result)
{
    static const struct meaning gateway = {
        0, NULL, VAULT_BARRED, "the call was refused, but not in Vault's words",
        "if a gateway is before Vault, check its rules and VAULT_HEADERS"
    };
    static const struct meaning proxy = { 0, NULL, VAULT_BARRED, "an HTTP proxy wants credentials",
                                          "check the user and password in its URL" };
    if (result->status == 407)
        return &proxy;
    return result->status == 401 || (result->status == 403 && !*result->encoding) ? &gateway : NULL;
}

char *vault_reply_quote(const struct vault_reply *reply, const char *text)
{
    const struct strings *secrets = reply->secrets ? reply->secrets : &(struct strings){ 0 };
    return string_redact(text, MAX_QUOTED, secrets->items, secrets->count);
}

static void read_refusal(struct fetch_result *result, const char *path, struct vault_reply *reply)
{
    if (result->status == 400 && strstr(text_string(&result->body), "HTTP request to an HTTPS server")) {
        reply->outcome = OUTCOME_PERMANENT;
        error_set(&reply->error, "%s speaks TLS; use https:// in VAULT_ADDR", result->url->shown);
        return;
    }
    bool transient = result->outcome == OUTCOME_TRANSIENT; /* by its status, which parsing overwrites */
    OWNED_JSON body = fetch_result_json(result);
    OWNED_STRINGS errors = { 0 };
    OWNED_TEXT joined = { 0 };
    bool in_vaults_words = json_strings(json_member(body, "errors"), &errors);
    if (in_vaults_words)
        strings_join(&errors, " ", &joined);
    OWNED_STRINGS words = { 0 };
    OWNED_TEXT said = { 0 };
    OWNED_STRING quoted = vault_reply_quote(reply, text_string(&joined));
    strings_add_split(&words, quoted, " \t\n*");
    strings_join(&words, " ", &said);

    const struct meaning *meaning = json_has(body, "errors") ? NULL : find_barrier(result);
    if (!meaning)
        meaning = find_meaning(result->status, text_string(&joined));
    if (!body && *result->encoding)
        text_add_format(&said, "a reason in the encoding %s", result->encoding);
    reply->problem = meaning->problem;
    reply->is_absent = in_vaults_words && result->status == 404;
    reply->outcome =
        transient || vault_problem_passes(meaning->problem) ? OUTCOME_TRANSIENT : OUTCOME_FIXABLE;
    (void)snprintf(reply->said, sizeof reply->said, "%s", said.length ? said.data : "no reason given");
    error_set(&reply->error, "%s (%s%s: HTTP %ld, %s); %s", meaning->summary, path, result->route,
              result->status, reply->said, meaning->fix);
}

void vault_reply_read(struct fetch_result *result, const char *path, const struct strings *secrets,
                      struct vault_reply *reply)
{
    *reply = (struct vault_reply){ .problem = VAULT_UNAVAILABLE,
                                   .secrets = secrets,
                                   .status = result->status,
                                   .too_large = result->too_large,
                                   .retry_after_ms = result->retry_after_ms };
    if (result->status != 0 && result->status != 200) {
        read_refusal(result, path, reply);
        return;
    }
    if (result->status == 200 && (reply->json = fetch_result_json(result))) {
        reply->problem = VAULT_FINE;
        reply->outcome = OUTCOME_OK;
        return;
    }
    reply->error = result->error;
    reply->outcome = result->outcome;
    /* Only a bad address or a TLS error may end the process; a wrong answer can be fixed at the other end.
     */
    if (result->outcome == OUTCOME_PERMANENT && (result->status == 200 || result->too_large)) {
        reply->problem = VAULT_GARBLED;
        reply->outcome = OUTCOME_FIXABLE;
    }
}

struct attempt_result vault_reply_result(const struct vault_reply *reply)
{
    return (struct attempt_result){ .outcome = reply->outcome,
                                    .error = reply->error.text,
                                    .retry_after_ms = reply->retry_after_ms };
}

bool vault_reply_lease(const struct vault_reply *reply, struct vault_lease *out)
{
    json_object *auth = json_member(reply->json, "auth");
    int64_t seconds = 0;
    if (!json_integer(json_member(auth, "lease_duration"), &seconds) || seconds < 0)
        return false;
    const char *token = json_string_member(auth, "client_token");
    *out = (struct vault_lease){ .token = token && is_visible_word(token) ? token : NULL,
                                 .duration_ms = (seconds < MAX_LEASE_S ? seconds : MAX_LEASE_S) * 1000,
                                 .renewable = json_is_true(json_member(auth, "renewable")) };
    return true;
}
