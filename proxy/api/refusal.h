/* Every reason for not issuing a token, and how each token route words it. */
#pragma once

#include "base/error.h"

enum token_route { ROUTE_ADMIN_KEYS, ROUTE_EXCHANGE, TOKEN_ROUTE_COUNT };

enum refusal {
    REFUSAL_BAD_REQUEST,
    REFUSAL_GRANT_TYPE,
    REFUSAL_NOT_READY,
    REFUSAL_OVERLOADED,
    REFUSAL_BROWSER,
    REFUSAL_NO_TOKEN,
    REFUSAL_INVALID_TOKEN,
    REFUSAL_ISSUER_UNRESOLVED,
    REFUSAL_ISSUER_AWAITED,
    REFUSAL_NO_RULE,
    REFUSAL_SCOPE,
    REFUSAL_AUDIENCE,
    REFUSAL_LIFETIME,
    REFUSAL_RATE_LIMITED,
    REFUSAL_SIGNER_UNAVAILABLE,
    REFUSAL_SIGNER_ERROR,
    REFUSAL_COUNT,
};

struct refusal_form {
    const char *reason; /* in the audit log and the metrics */
    struct {
        int status;
        const char *error;
    } on[TOKEN_ROUTE_COUNT];
};

extern const struct refusal_form refusal_forms[REFUSAL_COUNT];

struct denial {
    enum refusal refusal;
    struct error error;            /* goes to the log and to the caller */
    const char *without_addresses; /* to say instead, where the error may show one that we fetch from */
    int retry_after_s;             /* 0 if waiting will not help */
};

/* For `return deny(denial, REFUSAL_..., format, ...)`. */
#define deny(denial, why, ...) ((denial)->refusal = (why), fail(&(denial)->error, __VA_ARGS__))
