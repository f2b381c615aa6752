/* What the routes that give or judge tokens share: they hand an HTTP request to issuance, and its answer
 * back. */
#pragma once

#include "api/api.h"
#include "net/form.h"

#define REALM "realm=\"token-issuer-proxy\""
#define NO_TOKEN_SHOWN "no token was shown; send one as \"Authorization: Bearer ...\""

struct http_error {
    int status;
    const char *code;
    const char *challenge; /* of a 401 or 403: NULL for the Bearer one, and empty for none */
};

struct token_call;

/* What differs between those routes. */
struct token_route {
    bool (*read)(struct token_call *call, struct token_request *request, struct refusal *refusal);
    void (*write_token)(struct token_call *call, const struct minted *minted, struct text *body);
    /* Where it words a refusal otherwise than /v1/admin/keys; else a status of 0. May be NULL. */
    struct http_error (*error_for)(const struct token_call *call, enum refusal_reason reason);
    bool oauth;                         /* its errors keep to the characters of RFC 6749 section 5.2 */
    const struct inquiry_type *inquiry; /* for one that gives no token, and so has no `write_token` */
    /* For a route whose answer is not the JSON to reply with. May be NULL. */
    void (*reply)(const struct token_call *call, const struct text *answer);
    /* For a route that replies by itself, and then calls token_call_free(). `refusal` is NULL on success. */
    void (*end)(struct token_call *call, const struct refusal *refusal);
};

struct token_call {
    struct requester requester;
    struct call call;
    const struct token_route *route;
    char *peer;
    char *service; /* in the path of a guard's call */
    struct client_identity certificate;
    size_t kept; /* bytes of the request that its route holds on to */
    /* For the token endpoint. */
    const struct oauth_grant *grant; /* NULL until it is known */
    bool wants_jwt_type;             /* the same token under another name */
    bool sent_secret_in_body;
};

void token_call_start(const struct call *call, const struct token_route *route);

/* The same for a route of one service, which only its guards may call. */
void guard_call_start(const struct call *call, const struct token_route *route);
MUST_CHECK bool read_guard_identity(struct token_call *call, struct token_request *request,
                                    struct refusal *refusal);

/* Its steps, for a route whose own struct starts with a token_call. That is `size` bytes, and starts zeroed.
 */
struct token_call *token_call_new(const struct call *call, const struct token_route *route, size_t size);
void token_call_refuse(const struct token_call *call, const struct refusal *refusal);
void token_call_free(struct token_call *call);

/* RFC 6750 section 2.1. `token` stays empty if there is no header. One that we cannot use is refused, never
 * taken for no header. */
MUST_CHECK bool read_bearer_token(const struct request *request, struct text *token, struct refusal *refusal);

/* Free `form` whatever the result. */
MUST_CHECK bool read_form_body(const struct token_call *call, struct form *form, struct refusal *refusal);

/* A parameter that looks like narrowing must never get the whole grant in silence. The first takes the name
 * of one that the route is about to ignore; the second looks at the query, all of which is ignored. */
MUST_CHECK bool check_ignored_parameter(const char *name, const char *fix, struct refusal *refusal);
MUST_CHECK bool check_query(const struct token_call *call, struct refusal *refusal);
