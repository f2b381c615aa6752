#include "traffic/guard_tokens.h"

#include <strings.h>

#include "jose/jwt.h"

/* Each token of ours starts with the encoding of {" and is longer than this. */
#define TOKEN_START "eyJ"
enum { LEAST_TOKEN_LENGTH = 100 };

struct remembered {
    int64_t expires_at;
    unsigned logged;
    bool is_let_in;
    char strings[]; /* the subject, the account, the jti and the subject's field; empty for none */
};

static bool recall(const struct admissions *table, struct instant now, struct shown_token *token)
{
    struct remembered *entry = admissions_find(table, &token->key, now);
    if (!entry)
        return false;
    char *account = strchr(entry->strings, '\0') + 1;
    char *jti = strchr(account, '\0') + 1;
    token->state = TOKEN_GOOD;
    token->caller = (struct service_caller){ .subject = entry->strings,
                                             .account = *account ? account : NULL,
                                             .is_let_in = entry->is_let_in,
                                             .jti = *jti ? jti : NULL,
                                             .expires_at = entry->expires_at };
    token->subject_field = strchr(jti, '\0') + 1;
    token->logged = &entry->logged;
    return true;
}

static void remember(struct admissions *table, const struct admission_key *key,
                     const struct service_caller *caller, struct instant now)
{
    OWNED_TEXT entry = { 0 };
    struct remembered head = { .expires_at = caller->expires_at, .is_let_in = caller->is_let_in };
    text_add_bytes(&entry, &head, offsetof(struct remembered, strings));
    const char *strings[] = { caller->subject, caller->account ? caller->account : "",
                              caller->jti ? caller->jti : "" };
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        text_add_bytes(&entry, strings[i], strlen(strings[i]) + 1);
    text_add_header_safe(&entry, caller->subject);
    admissions_add(table, key, entry.data, entry.length + 1, caller->expires_at * 1000, now);
}

/* RFC 6750 section 2.1. NULL for another scheme. */
static const char *bearer_token(const char *value)
{
    size_t scheme = strlen("Bearer ");
    return value && strncasecmp(value, "Bearer ", scheme) == 0 ? value + scheme + strspn(value + scheme, " ")
                                                               : NULL;
}

struct shown_token guard_tokens_find(struct admissions *table, const struct http_head *request,
                                     struct instant now)
{
    struct shown_token token = { .state = TOKEN_UNSEEN };
    struct http_field own = { 0 };
    if (http_next_field(request, SERVICE_TOKEN_FIELD, &own)) {
        token.value = bearer_token(own.value);
        if (!token.value || http_next_field(request, SERVICE_TOKEN_FIELD, &own))
            return (struct shown_token){ .state = TOKEN_BAD,
                                         .problem = "send " SERVICE_TOKEN_FIELD
                                                    " once, as \"Bearer\", a space and a token" };
    } else {
        token.in_authorization = true;
        token.value = bearer_token(http_field_value(request, "Authorization"));
        if (!token.value || !starts_with(token.value, TOKEN_START))
            return (struct shown_token){ .state = TOKEN_ABSENT };
    }
    token.key = admissions_key(table, "", token.value, strlen(token.value));
    (void)recall(table, now, &token);
    return token;
}

void guard_tokens_verify(struct admissions *table, const struct view *view, struct instant now,
                         struct shown_token *token, struct error *error)
{
    OWNED_SERVICE_CALLER caller = { 0 };
    enum service_token result = view_verify(view, token->value, now.unix_ms / 1000, &caller, error);
    if (result == SERVICE_TOKEN_FOREIGN && token->in_authorization) {
        *token = (struct shown_token){ .state = TOKEN_ABSENT }; /* it is the application's business */
        return;
    }
    if (result == SERVICE_TOKEN_GOOD) {
        remember(table, &token->key, &caller, now);
        if (recall(table, now, token))
            return;
        error_set(error, "the token has expired");
    }
    token->state = result == SERVICE_TOKEN_KEY_UNKNOWN ? TOKEN_KEY_UNKNOWN : TOKEN_BAD;
    token->problem = error->text;
}

bool holds_service_token(const char *value, const struct view *view)
{
    for (size_t length = 0; (value = strstr(value, TOKEN_START)); value += length) {
        length = strcspn(value, " \t,;=\"");
        if (length < LEAST_TOKEN_LENGTH)
            continue;
        OWNED_STRING word = must_have(strndup(value, length));
        OWNED_JWT jwt = { 0 };
        if (jwt_parse(word, &jwt, &(struct error){ "" }) && same_string(jwt.issuer, view->issuer))
            return true;
    }
    return false;
}
