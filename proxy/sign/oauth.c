#include "sign/oauth.h"

#include <event2/http.h>
#include <stdlib.h>
#include <strings.h>

#include "jose/base64url.h"
#include "jose/jws.h"
#include "net/oauth_names.h"

enum {
    USUAL_LIFE_S = 300,
    LONGEST_LIFE_S = 10 * 365 * 24 * 3600,
    MAX_QUOTED = 300, /* bytes of the server's own words */
    MAX_SCOPE_SIZE = 4096,
    SHORTEST_SECRET = 6,
};

/* Asking */

static void add_parameter(struct text *body, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    OWNED_STRING encoded_name = must_have(evhttp_uriencode(name, -1, 1));
    OWNED_STRING encoded = must_have(evhttp_uriencode(value, -1, 1));
    text_add_format(body, "%s%s=%s", body->length > 0 ? "&" : "", encoded_name, encoded);
}

static void add_ours(const struct oauth_client *client, struct text *body, const char *name,
                     const char *value)
{
    if (!strings_contain(&client->params->names, name))
        add_parameter(body, name, value);
}

/* Any other may be a credential, under a name that we do not know. */
static bool is_public_parameter(const char *name)
{
    const char *last_word = strrchr(name, '_');
    return same_string(name, "scope") || same_string(name, "audience") || same_string(name, "resource") ||
           same_string(last_word, "_type") || same_string(name, "client_id") ||
           same_string(name, "connector_id");
}

/* As it is, and as a form carries it. */
static void add_secret(struct strings *secrets, const char *value)
{
    strings_add(secrets, value);
    strings_take(secrets, must_have(evhttp_uriencode(value, -1, 1)));
}

/* RFC 6749 section 2.3.1. */
static void write_basic(const struct oauth_client *client, struct oauth_request *out)
{
    OWNED_STRING id = must_have(evhttp_uriencode(client->id ? client->id : "", -1, 0));
    OWNED_STRING secret = must_have(evhttp_uriencode(client->secret, -1, 0));
    OWNED_STRING pair = string_format("%s:%s", id, secret);
    OWNED_TEXT encoded = { 0 };
    base64_encode(pair, strlen(pair), &encoded);
    out->authorization = string_join("Authorization: Basic ", encoded.data);
    strings_add(&out->secrets, client->secret);
    strings_add(&out->secrets, secret);
    strings_add(&out->secrets, encoded.data);
}

void oauth_request_write(const struct oauth_client *client, const struct strings *scopes,
                         const struct strings *audiences, struct oauth_request *out)
{
    /* RFC 8693 section 2.1; RFC 7523 sections 2.2 and 2.1. */
    static const struct {
        const char *type, *identity, *kind_parameter, *kind;
    } grants[] = {
        [OAUTH_TOKEN_EXCHANGE] = { GRANT_TYPE_EXCHANGE, "subject_token", "subject_token_type",
                                   TOKEN_TYPE("jwt") },
        [OAUTH_CLIENT_CREDENTIALS] = { GRANT_TYPE_CLIENT, "client_assertion", "client_assertion_type",
                                       ASSERTION_TYPE },
        [OAUTH_JWT_BEARER] = { GRANT_TYPE_BEARER, "assertion", "", NULL },
    };
    struct text *body = &out->body;
    add_ours(client, body, "grant_type", grants[client->grant].type);
    if (client->identity) {
        add_ours(client, body, grants[client->grant].identity, client->identity);
        add_ours(client, body, grants[client->grant].kind_parameter, grants[client->grant].kind);
        add_secret(&out->secrets, client->identity);
    }
    if (client->secret)
        write_basic(client, out);
    else
        add_ours(client, body, "client_id", client->id);
    OWNED_TEXT scope = { 0 };
    strings_join(scopes, " ", &scope);
    add_ours(client, body, "scope", scope.data);
    for (size_t i = 0; i < audiences->count; i++)
        add_ours(client, body, "audience", audiences->items[i]);
    const struct form *params = client->params;
    for (size_t i = 0; i < params->names.count; i++) {
        const char *name = params->names.items[i];
        add_parameter(body, name, params->values.items[i]);
        if (*params->values.items[i] && !is_public_parameter(name))
            add_secret(&out->secrets, params->values.items[i]);
    }
}

void oauth_request_note_query(const char *url, struct oauth_request *out)
{
    const char *query = strchr(url, '?');
    OWNED_STRINGS pairs = { 0 };
    strings_add_split(&pairs, query ? query + 1 : "", "&");
    for (size_t i = 0; i < pairs.count; i++) {
        char *value = strchr(pairs.items[i], '=');
        if (value)
            *value++ = '\0';
        /* A version or a tenant's name is no credential, and hiding it would garble the token's scopes. */
        if (!value || strlen(value) < SHORTEST_SECRET || is_public_parameter(pairs.items[i]) ||
            strstr(text_string(&out->body), value))
            continue;
        strings_add(&out->secrets, value);
        strings_take(&out->secrets, must_have(evhttp_uridecode(value, 1, NULL)));
    }
}

void oauth_request_free(struct oauth_request *request)
{
    text_free(&request->body);
    string_release(&request->authorization);
    strings_free(&request->secrets);
}

/* Reading the answer */

static char *without_secrets(const char *text, const struct strings *secrets)
{
    return string_redact(text, MAX_QUOTED, secrets->items, secrets->count);
}

/* RFC 6749 section 5.2, and what real servers add to it. */
static const struct {
    const char *code;
    enum outcome outcome;
    enum mint_status status;
    const char *fix;
} error_codes[] = {
    { "invalid_scope", OUTCOME_FIXABLE, MINT_REFUSED_SCOPE,
      "ask for scopes that it grants to this identity" },
    { "invalid_target", OUTCOME_FIXABLE, MINT_REFUSED_AUDIENCE,
      "ask for audiences that it grants to this identity" },
    { "unauthorized_client", OUTCOME_FIXABLE, MINT_REFUSED,
      "add a rule or a client there that admits this identity" },
    { "access_denied", OUTCOME_FIXABLE, MINT_REFUSED,
      "add a rule or a client there that admits this identity" },
    { "invalid_client", OUTCOME_FIXABLE, MINT_UNAVAILABLE,
      "check OAUTH_CLIENT_ID, and OAUTH_CLIENT_SECRET_FILE or the issuer and audience of "
      "OAUTH_IDENTITY_FILE, or add a client there that admits this identity" },
    { "unsupported_grant_type", OUTCOME_FIXABLE, MINT_UNAVAILABLE, "check OAUTH_GRANT" },
    { "server_error", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { "temporarily_unavailable", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { "internal_failure", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { "issuer_unresolved", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { NULL, OUTCOME_FIXABLE, MINT_UNAVAILABLE,
      "add a rule or a client there that admits this identity, and check the audience of "
      "OAUTH_IDENTITY_FILE" },
};

static bool read_refusal(const struct fetch_result *result, bool transient, json_object *body,
                         const struct strings *secrets, struct oauth_failure *failure)
{
    const char *code = json_string_member(body, "error");
    const char *description = json_string_member(body, "error_description");
    size_t row = 0;
    while (error_codes[row].code && !same_string(error_codes[row].code, code))
        row++;
    *failure =
        (struct oauth_failure){ .outcome = error_codes[row].outcome, .status = error_codes[row].status };
    const char *fix = error_codes[row].fix;
    if (transient) {
        *failure = (struct oauth_failure){ .outcome = OUTCOME_TRANSIENT, .status = MINT_UNAVAILABLE };
        fix = "see its log";
    } else if (result->status == 404 || result->status == 405 ||
               (result->status != 200 && result->status < 400)) {
        *failure = (struct oauth_failure){ .outcome = OUTCOME_PERMANENT, .status = MINT_BAD_ANSWER };
        fix = result->location
                  ? "a credential follows no redirect, so give the final URL in OAUTH_TOKEN_URL"
                  : "OAUTH_TOKEN_URL must be the token endpoint itself, such as https://HOST/token/exchange";
    }
    failure->refused = failure->outcome == OUTCOME_FIXABLE;
    OWNED_STRING said = string_format("%s%s%s", code ? code : "no reason given", description ? ": " : "",
                                      description ? description : "");
    OWNED_STRING quoted = without_secrets(said, secrets);
    return fail(&failure->error, "%s answered HTTP %ld%s (%s); %s", result->url->shown, result->status,
                result->route, quoted, fix);
}

/* In seconds, or 0 if the reply does not say. Some servers put it in quotes. */
static int64_t stated_life(json_object *value)
{
    const char *digits = json_string(value);
    int64_t seconds = 0;
    if (digits && !digits[strspn(digits, "0123456789")])
        return strtoll(digits, NULL, 10);
    return json_seconds(value, &seconds) ? seconds : 0;
}

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* A claim in Unix seconds, or 0. */
static int64_t time_claim(json_object *claims, const char *name)
{
    int64_t seconds = 0;
    if (!json_seconds(json_member(claims, name), &seconds))
        return 0;
    return seconds < 1 ? 1 : least(seconds, LAST_DATE);
}

/* Verifiers go by `exp`, and their clocks by the server's. Ours counts only if the reply shows no other. */
static void read_life(json_object *body, json_object *claims, int64_t date, int64_t unix_ms,
                      struct oauth_token *token)
{
    int64_t stated = stated_life(json_member(body, "expires_in"));
    int64_t expires_at = time_claim(claims, "exp");
    int64_t issued_at = time_claim(claims, "iat");
    int64_t seconds = stated != 0 ? stated : expires_at ? LONGEST_LIFE_S : USUAL_LIFE_S;
    token->life_ms = seconds < 0 ? 0 : 1000 * least(seconds, LONGEST_LIFE_S);
    if (!expires_at)
        return;
    if (issued_at >= expires_at) /* it is no time, or one in milliseconds */
        issued_at = 0;
    int64_t whole_ms = issued_at ? (expires_at - issued_at) * 1000 : token->life_ms;
    int64_t left_ms = expires_at * 1000 - unix_ms;
    /* `iat` shows the time only in a new token, and a server may hand out an old one. */
    token->taken_for_new = !date && issued_at && stated > 0 && llabs(whole_ms - token->life_ms) <= 1000;
    if (date || token->taken_for_new)
        left_ms = expires_at * 1000 - signer_time_ms(date > issued_at ? date : issued_at, unix_ms);
    else if (left_ms <= 0 && stated != 0) /* the server says otherwise, so our clock is wrong */
        left_ms = whole_ms;
    token->life_ms = least(token->life_ms, least(left_ms, whole_ms));
}

static void read_details(json_object *body, const struct strings *secrets, int64_t date, int64_t unix_ms,
                         struct oauth_token *token)
{
    OWNED_JWS jws = { 0 };
    struct error unused;
    OWNED_JSON claims =
        jws_parse(token->value, &jws, &unused) ? json_parse_object(&jws.payload, NULL, &unused) : NULL;
    const char *subject = json_string_member(claims, "sub");
    const char *jti = json_string_member(claims, "jti");
    token->subject = subject ? without_secrets(subject, secrets) : NULL;
    token->jti = jti ? without_secrets(jti, secrets) : NULL;
    read_life(body, claims, date, unix_ms, token);

    const char *scope = json_string_member(body, "scope");
    OWNED_STRING shown = string_redact(scope && strlen(scope) <= MAX_SCOPE_SIZE ? scope : "", MAX_SCOPE_SIZE,
                                       secrets->items, secrets->count); /* whole: a secret may hold spaces */
    strings_add_split(&token->scopes, shown, " ");
}

static bool read_token(const struct fetch_result *result, json_object *body, const struct strings *secrets,
                       int64_t unix_ms, struct oauth_token *token, struct oauth_failure *failure)
{
    const char *value = json_string_member(body, "access_token");
    const char *type = json_string_member(body, "token_type");
    const char *shown = result->url->shown;
    *failure = (struct oauth_failure){ .outcome = OUTCOME_PERMANENT, .status = MINT_BAD_ANSWER };
    if (!value)
        return fail(&failure->error, "the reply of %s has no access_token; check OAUTH_TOKEN_URL", shown);
    if (!is_visible_word(value) || strlen(value) > TOKEN_MAX_SIZE)
        return fail(
            &failure->error,
            "the token from %s is not fit for a header: it must be up to %d KiB of ASCII without spaces",
            shown, TOKEN_MAX_SIZE / 1024);
    if (type && strcasecmp(type, "Bearer") != 0 && strcasecmp(type, "N_A") != 0)
        return fail(&failure->error,
                    "the token_type from %s is not Bearer; have it issue bearer tokens to this client",
                    shown);
    token->value = string_copy(value);
    read_details(body, secrets, result->date, unix_ms, token);
    if (token->life_ms > 0)
        return true;
    oauth_token_free(token);
    failure->outcome = OUTCOME_FIXABLE;
    return fail(&failure->error, "the token from %s has already expired; check the clocks", shown);
}

bool oauth_reply_read(struct fetch_result *result, const struct strings *secrets, int64_t unix_ms,
                      struct oauth_token *token, struct oauth_failure *failure)
{
    bool transient = result->outcome == OUTCOME_TRANSIENT; /* by its status, which parsing overwrites */
    OWNED_JSON body = result->status != 0 ? fetch_result_json(result) : NULL;
    if (!body && (result->status == 0 || result->status == 200)) {
        bool answered = result->outcome == OUTCOME_PERMANENT && (result->status == 200 || result->too_large);
        *failure = (struct oauth_failure){ .outcome = result->outcome,
                                           .status = answered ? MINT_BAD_ANSWER : MINT_UNAVAILABLE,
                                           .error = result->error };
        return false;
    }
    OWNED_STRINGS all = { 0 };
    strings_add_all(&all, secrets);
    const char *value = json_string_member(body, "access_token");
    if (value)
        strings_take(&all, must_have(strndup(value, TOKEN_MAX_SIZE)));
    /* A server that writes every field says "error": "" beside a token. */
    bool refused = json_member(body, "error") && !same_string(json_string_member(body, "error"), "");
    return result->status != 200 || refused ? read_refusal(result, transient, body, &all, failure)
                                            : read_token(result, body, &all, unix_ms, token, failure);
}

void oauth_token_free(struct oauth_token *token)
{
    memory_free(token->value);
    memory_free(token->subject);
    memory_free(token->jti);
    strings_free(&token->scopes);
    *token = (struct oauth_token){ 0 };
}
