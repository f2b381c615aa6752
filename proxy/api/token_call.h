/* What the routes that give tokens share: they hand an HTTP request to issuance, and its answer back. */
#pragma once

#include "api/api.h"

#define REALM "realm=\"token-issuer-proxy\""

struct http_error {
    int status;
    const char *code;
    const char *challenge; /* of a 401: NULL for the Bearer one, and empty for none */
};

struct token_call;

/* What differs between those routes. */
struct token_route {
    bool (*read)(struct token_call *call, struct token_request *request, struct refusal *refusal);
    void (*write_token)(const struct token_call *call, const struct minted *minted, struct text *body);
    /* Where it words a refusal otherwise than /v1/admin/keys; else a status of 0. May be NULL. */
    struct http_error (*error_for)(const struct token_call *call, enum refusal_reason reason);
    bool oauth; /* its errors keep to the characters of RFC 6749 section 5.2 */
};

struct token_call {
    struct requester requester;
    struct call call;
    const struct token_route *route;
    char *peer;
    struct client_identity certificate;
    /* For the token endpoint. */
    const struct oauth_grant *grant; /* NULL until it is known */
    bool wants_jwt_type;             /* the same token under another name */
    bool sent_secret_in_body;
};

void token_call_start(const struct call *call, const struct token_route *route);

/* A parameter that looks like narrowing must never get the whole grant in silence. The first takes the name
 * of one that the route is about to ignore; the second looks at the query, all of which is ignored. */
MUST_CHECK bool check_ignored_parameter(const char *name, const char *fix, struct refusal *refusal);
MUST_CHECK bool check_query(const struct token_call *call, struct refusal *refusal);
