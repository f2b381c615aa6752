/* What an OAuth server is asked for a token, and what its answer means. No I/O. */
#pragma once

#include "http_client/fetch.h"
#include "net/form.h"
#include "sign/signer.h"

enum oauth_grant_type { OAUTH_TOKEN_EXCHANGE, OAUTH_CLIENT_CREDENTIALS, OAUTH_JWT_BEARER };
enum oauth_client_auth { OAUTH_BASIC, OAUTH_POST }; /* how the secret is sent */

/* What is pointed to must outlast the signer. Each string but `url` may be NULL. */
struct oauth_options {
    const char *url;
    enum oauth_grant_type grant;
    enum oauth_client_auth auth;
    const char *identity_file;
    const char *client_id;
    const char *secret_file;
    const char *ca_file;
    const struct form *params;
    /* Only for our own issuer. Each token in hand is checked there, and no answer ends the process. */
    const char *introspection_url;
    int64_t check_interval_ms;
    struct signer_options common;
};

/* Each string may be NULL, and is then not sent. */
struct oauth_client {
    enum oauth_grant_type grant;
    const char *id;
    const char *secret;
    const char *identity;
    const struct form *params; /* they replace ours of the same name */
    enum oauth_client_auth auth;
};

/* It starts zeroed. */
struct oauth_request {
    struct text body;
    char *authorization;    /* a whole header line, or NULL */
    struct strings secrets; /* in each form in which the server sees them */
};

void oauth_request_write(const struct oauth_client *client, const struct strings *scopes,
                         const struct strings *audiences, struct oauth_request *out);
/* The query of the URL that it goes to may hold credentials too. Call it once the body is written. */
void oauth_request_note_query(const char *url, struct oauth_request *out);
void oauth_request_free(struct oauth_request *request);

/* It starts zeroed. */
struct oauth_token {
    char *value;
    int64_t life_ms;
    bool life_is_guessed; /* nothing stated it */
    bool says_zero;       /* `expires_in` does, which some servers mean as "not stated" */
    char *subject;        /* these two are NULL unless it is a JWT that has them */
    char *jti;
    struct strings scopes; /* empty unless the server named them */
};

void oauth_token_free(struct oauth_token *token);

struct oauth_failure {
    enum outcome outcome;
    enum mint_status status;
    bool refused;           /* the server works, and said no */
    bool about_credentials; /* the error ends where the names of their settings belong */
    struct error error;
};

/* Nothing that it gives, but for the token's value, repeats a token or any of `secrets`. */
MUST_CHECK bool oauth_reply_read(struct fetch_result *result, const struct strings *secrets, int64_t unix_ms,
                                 struct oauth_token *token, struct oauth_failure *failure);
