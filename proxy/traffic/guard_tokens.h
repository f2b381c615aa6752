/* Finds a request's service token and says whose it is. A good one is verified once for each view. */
#pragma once

#include "issuance/admissions.h"
#include "policy/view.h"

#define SERVICE_TOKEN_FIELD "X-Service-Authorization"

enum token_state {
    TOKEN_ABSENT,
    TOKEN_UNSEEN, /* only guard_tokens_verify() can tell */
    TOKEN_GOOD,
    TOKEN_BAD,
    TOKEN_KEY_UNKNOWN, /* bad, unless a newer view has the key */
};

/* It is valid until the table is next changed. */
struct shown_token {
    enum token_state state;
    bool in_authorization;
    const char *value;
    struct admission_key key;
    const char *problem; /* of a bad one; fit for the client */

    /* These three of a good one. */
    struct service_caller caller;
    const char *subject_field; /* the subject, made safe for a header */
    unsigned *logged;          /* for the log to note what it has said of this token */
};

/* Cheap: it only looks in the table, which must hold nothing from an earlier view. */
struct shown_token guard_tokens_find(struct admissions *table, const struct http_head *request,
                                     struct instant now);

/* Costly. Settles a token that is TOKEN_UNSEEN, and remembers a good one. `error` holds its `problem`. */
void guard_tokens_verify(struct admissions *table, const struct view *view, struct instant now,
                         struct shown_token *token, struct error *error);

/* Whether any word of a field's value claims to be a token for this service or another, under any scheme. */
bool holds_service_token(const char *value, const struct view *view);
