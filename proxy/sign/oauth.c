#include "sign/oauth.h"

#include <curl/curl.h>
#include <event2/http.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/redact.h"
#include "jose/base64url.h"
#include "jose/jws.h"
#include "net/oauth_names.h"
#include "sign/oauth_reason.h"

enum {
    USUAL_LIFE_S = 300,
    YEAR_S = 365 * 24 * 3600,
    LONGEST_LIFE_S = 10 * YEAR_S,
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
    if (client->secret && client->auth == OAUTH_BASIC) {
        write_basic(client, out);
    } else {
        add_ours(client, body, "client_id", client->id);
        add_ours(client, body, "client_secret", client->secret);
        if (client->secret)
            add_secret(&out->secrets, client->secret);
    }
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

static char *quote_reason(const struct fetch_result *result, json_object *body, const struct strings *secrets)
{
    OWNED_TEXT said = { 0 };
    oauth_reason_write(result, body, &said);
    return without_secrets(said.length > 0 ? said.data : "no reason given", secrets);
}

#define ADMIT_US "add a rule or a client there that admits this identity"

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
    { "unauthorized_client", OUTCOME_FIXABLE, MINT_REFUSED, ADMIT_US },
    { "access_denied", OUTCOME_FIXABLE, MINT_REFUSED, ADMIT_US },
    { "unsupported_grant_type", OUTCOME_FIXABLE, MINT_UNAVAILABLE, "check OAUTH_GRANT" },
    { "server_error", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { "temporarily_unavailable", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { "internal_failure", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { "issuer_unresolved", OUTCOME_TRANSIENT, MINT_UNAVAILABLE, "see its log" },
    { NULL, OUTCOME_FIXABLE, MINT_UNAVAILABLE, ADMIT_US }, /* such as invalid_client */
};

static bool read_refusal(const struct fetch_result *result, bool transient, json_object *body,
                         const struct strings *secrets, struct oauth_failure *failure)
{
    const char *code = json_string_member(body, "error");
    code = code ? code : json_string_member(body, "errorCode");
    size_t row = 0;
    while (error_codes[row].code && !same_string(error_codes[row].code, code))
        row++;
    *failure =
        (struct oauth_failure){ .outcome = error_codes[row].outcome, .status = error_codes[row].status };
    const char *fix = error_codes[row].fix;
    if (transient) {
        *failure = (struct oauth_failure){ .outcome = OUTCOME_TRANSIENT, .status = MINT_UNAVAILABLE };
        fix = "see its log";
    } else if (result->status == 404 || result->status == 405 || result->status / 100 == 3) {
        *failure = (struct oauth_failure){ .outcome = OUTCOME_PERMANENT, .status = MINT_BAD_ANSWER };
        fix = result->location
                  ? "a credential follows no redirect, so give the final URL in OAUTH_TOKEN_URL"
                  : "OAUTH_TOKEN_URL must be the token endpoint itself, such as https://HOST/token/exchange";
    }
    failure->refused = failure->outcome == OUTCOME_FIXABLE;
    failure->about_credentials = failure->refused && !error_codes[row].code;
    OWNED_STRING quoted = quote_reason(result, body, secrets);
    return fail(&failure->error, "%s answered HTTP %ld%s (%s); %s", result->url->shown, result->status,
                result->route, quoted, fix);
}

/* A number, perhaps in quotes, or a duration or a date as text: in seconds. False if it is none of them. */
static bool read_seconds(json_object *value, double *seconds)
{
    OWNED_TEXT text = { 0 };
    text_add(&text, !value ? "" : json_string(value) ? json_string(value) : json_as_text(value));
    text_trim(&text);
    char *end = NULL;
    *seconds = strtod(text.data, &end);
    if (!*end)
        return end > text.data && !isnan(*seconds);
    int64_t number = 0;
    struct error unused;
    if (duration_read(text.data, &number, &unused))
        *seconds = (double)number / 1000;
    else if (timestamp_parse(text.data, &number))
        *seconds = (double)number;
    else
        *seconds = (double)curl_getdate(text.data, NULL);
    return *seconds > 0;
}

/* Rounded down to whole seconds, unless that leaves none. */
static int64_t as_life_ms(double seconds)
{
    if (seconds < 1)
        return seconds > 0 ? (int64_t)(seconds * 1000) : 0;
    return 1000 * (int64_t)(seconds < LONGEST_LIFE_S ? seconds : LONGEST_LIFE_S);
}

/* A claim in Unix seconds, or 0. */
static int64_t time_claim(json_object *claims, const char *name)
{
    int64_t seconds = 0;
    if (!json_seconds(json_member(claims, name), &seconds))
        return 0;
    return seconds < 1 ? 1 : MIN(seconds, LAST_DATE);
}

/* Verifiers go by `exp`, and their clocks by the server's. Ours counts only if the reply shows no other. */
static void read_life(json_object *body, json_object *claims, int64_t date, int64_t unix_ms,
                      struct oauth_token *token)
{
    double stated = 0;
    bool given = read_seconds(json_member(body, "expires_in"), &stated);
    token->says_zero = given && stated == 0;
    stated = given ? stated : 0;
    int64_t expires_at = time_claim(claims, "exp");
    int64_t issued_at = time_claim(claims, "iat");
    token->life_is_guessed = stated == 0 && !expires_at;
    token->life_ms = as_life_ms(stated != 0 ? stated : expires_at ? LONGEST_LIFE_S : USUAL_LIFE_S);
    if (!expires_at)
        return;
    if (issued_at >= expires_at) /* it is no time, or one in milliseconds */
        issued_at = 0;
    int64_t whole_ms = issued_at ? (expires_at - issued_at) * 1000 : token->life_ms;
    int64_t left_ms = expires_at * 1000 - unix_ms;
    /* `iat` shows the time only in a new token, and a server may hand out an old one. */
    bool taken_for_new = !date && issued_at && stated > 0 && llabs(whole_ms - token->life_ms) <= 1000;
    if (date || taken_for_new)
        left_ms = expires_at * 1000 - signer_time_ms(date > issued_at ? date : issued_at, unix_ms);
    else if (left_ms <= 0 && stated != 0) /* the server says otherwise, so our clock is wrong */
        left_ms = whole_ms;
    token->life_ms = MIN(token->life_ms, MIN(left_ms, whole_ms));
}

/* Servers put anything in these, so the size tells a life from a time, and seconds from milliseconds. */
static void read_other_ends(json_object *body, int64_t server_ms, struct oauth_token *token)
{
    enum { LIVES = 2 }; /* the first names, in which 999999999 means "never" and not the year 2001 */
    static const char *const names[] = {
        "expires_in", "expiresIn", "expires_at", "expires_on", "expires",
        "expiration", "expiry",    "expiresAt",  "expiresOn",  "expireTime"
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        double seconds = 0;
        if (!read_seconds(json_member(body, names[i]), &seconds) || seconds <= 0)
            continue;
        if (seconds > LAST_DATE)
            seconds /= 1000;
        int64_t life_ms = as_life_ms(seconds);
        if (seconds > LONGEST_LIFE_S && seconds < LAST_DATE &&
            (i >= LIVES || (int64_t)seconds > server_ms / 1000 - YEAR_S))
            life_ms = MIN(life_ms, (int64_t)(seconds * 1000) - server_ms);
        token->life_ms = token->life_is_guessed ? life_ms : MIN(token->life_ms, life_ms);
        token->life_is_guessed = false;
    }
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
    read_other_ends(body, date ? signer_time_ms(date, unix_ms) : unix_ms, token);

    const char *scope = json_string_member(body, "scope");
    OWNED_STRING shown = string_redact(scope && strlen(scope) <= MAX_SCOPE_SIZE ? scope : "", MAX_SCOPE_SIZE,
                                       secrets->items, secrets->count); /* whole: a secret may hold spaces */
    strings_add_split(&token->scopes, shown, " ");
}

static bool needs_proof(const char *type)
{
    OWNED_TEXT name = { 0 };
    text_add(&name, type ? type : "");
    text_trim(&name);
    return strcasecmp(name.data, "DPoP") == 0 || strcasecmp(name.data, "PoP") == 0 ||
           strcasecmp(name.data, "mac") == 0;
}

static bool read_token(const struct fetch_result *result, json_object *body, const struct strings *secrets,
                       int64_t unix_ms, struct oauth_token *token, struct oauth_failure *failure)
{
    const char *value = json_string_member(body, "access_token");
    const char *type = json_string_member(body, "token_type");
    const char *shown = result->url->shown;
    *failure = (struct oauth_failure){ .outcome = OUTCOME_PERMANENT, .status = MINT_BAD_ANSWER };
    if (!value || !*value) {
        OWNED_STRING quoted = quote_reason(result, body, secrets);
        return fail(&failure->error, "the reply of %s has no access_token (%s); check OAUTH_TOKEN_URL", shown,
                    quoted);
    }
    if (!is_visible_word(value) || strlen(value) > TOKEN_MAX_SIZE)
        return fail(
            &failure->error,
            "the token from %s is not fit for a header: it must be up to %d KiB of ASCII without spaces",
            shown, TOKEN_MAX_SIZE / 1024);
    if (needs_proof(type))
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

/* As GitHub answers. Nothing in a form shows that it was cut short, so its length must be known. */
static json_object *parse_form(struct fetch_result *result)
{
    OWNED_FORM form = { 0 };
    struct error unused;
    text_trim(&result->body);
    const char *text = text_string(&result->body);
    if (!result->length_known || result->too_large || strcspn(text, "<{\n") != result->body.length ||
        !form_parse(text, &form, &unused) ||
        !(form_value(&form, "access_token") || form_value(&form, "error")))
        return NULL;
    json_object *body = must_have(json_object_new_object());
    for (size_t i = 0; i < form.names.count; i++)
        json_object_object_add(body, form.names.items[i], json_object_new_string(form.values.items[i]));
    return body;
}

/* A server that writes every field says "error": "", or false, beside a token. */
static bool has_error(json_object *body)
{
    json_object *error = json_member(body, "error");
    if (!json_member(body, "access_token"))
        return error || json_member(body, "errors") || json_member(body, "errorCode");
    if (json_object_is_type(error, json_type_object))
        return json_object_object_length(error) > 0;
    return json_array_length(error) > 0 || json_object_get_boolean(error);
}

bool oauth_reply_read(struct fetch_result *result, const struct strings *secrets, int64_t unix_ms,
                      struct oauth_token *token, struct oauth_failure *failure)
{
    bool transient = result->outcome == OUTCOME_TRANSIENT; /* by its status, which parsing overwrites */
    bool granted = result->status / 100 == 2 && !transient;
    OWNED_JSON body = result->status != 0 ? fetch_result_json(result) : NULL;
    if (!body && result->status != 0)
        body = parse_form(result);
    if (!body && (result->status == 0 || granted)) {
        bool answered = result->outcome == OUTCOME_PERMANENT && (granted || result->too_large);
        *failure = (struct oauth_failure){ .outcome = result->outcome,
                                           .status = answered ? MINT_BAD_ANSWER : MINT_UNAVAILABLE,
                                           .error = result->error };
        OWNED_STRING quoted = granted ? quote_reason(result, NULL, secrets) : NULL;
        return quoted && fail(&failure->error, "%s (%s)", result->error.text, quoted);
    }
    OWNED_STRINGS all = { 0 };
    strings_add_all(&all, secrets);
    const char *value = json_string_member(body, "access_token");
    if (value)
        strings_take(&all, must_have(strndup(value, TOKEN_MAX_SIZE)));
    return granted && !has_error(body) ? read_token(result, body, &all, unix_ms, token, failure)
                                       : read_refusal(result, transient, body, &all, failure);
}

void oauth_token_free(struct oauth_token *token)
{
    memory_free(token->value);
    memory_free(token->subject);
    memory_free(token->jti);
    strings_free(&token->scopes);
    *token = (struct oauth_token){ 0 };
}
