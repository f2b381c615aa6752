/* From a caller's claims, the policy and a request to the claims of a token. It is pure: no I/O, no clock,
 * and no state. The routes, `explain` and the trust file's tests share it, so they cannot disagree. */
#pragma once

#include "jose/claims.h"
#include "policy/offer.h"
#include "policy/services.h"

/* What a caller asks for. It starts zeroed; what stays so is not narrowed. */
struct token_request {
    struct text caller_token;
    struct strings scopes;
    struct strings audiences;
    struct text certificate_request; /* of a guard, in PEM */
    int64_t ttl_s;
    bool is_kept_service_token; /* the settings ask for it, and never a caller; so no limit applies */
};

void token_request_free(struct token_request *request);

/* What follows svc:// in the first audience that starts so, or NULL. It may not be a service's name. */
const char *token_request_service(const struct token_request *request);

enum refusal_reason {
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
    REFUSAL_TOO_LARGE,
    REFUSAL_RATE_LIMITED,
    REFUSAL_SIGNER_UNAVAILABLE,
    REFUSAL_SIGNER_ERROR,
    REFUSAL_SIGNER_REFUSED,
    REFUSAL_REVOKED,
    REFUSAL_UNKNOWN_GATE,
    REFUSAL_UNKNOWN_SERVICE, /* these two only for a guard */
    REFUSAL_NOT_A_GUARD,
    REFUSAL_NAME_NOT_ALLOWED,
    REFUSAL_COUNT,
};

extern const char *const refusal_names[REFUSAL_COUNT]; /* in the audit log and the metrics */

struct refusal {
    enum refusal_reason reason;
    struct error error;         /* goes to the log and to the caller */
    char without_addresses[96]; /* to say instead, if not empty, where the error may show one of ours */
    int retry_after_s;          /* 0 if waiting will not help */
};

/* For `return refuse(refusal, REFUSAL_..., format, ...)`. */
#define refuse(refusal, why, ...) ((refusal)->reason = (why), fail(&(refusal)->error, __VA_ARGS__))

#define NO_ISSUERS "no issuer is configured here; the operator must set TRUST_FILE"
#define CANNOT_NARROW "this signer cannot narrow a token; leave out scope, audience and resource"

/* What the settings say of every token. All is borrowed. */
struct token_defaults {
    const char *issuer;
    const char *anonymous_subject;
    bool subject_is_reserved;     /* for anonymous callers, or token files */
    struct grant anonymous_grant; /* also lends its lifetime to rules that name none */
    bool writes_client_id;
    bool takes_claims; /* the signer takes ours; else it decides them */
    /* For a signer that passes a request on. An empty list in the anonymous grant is then no limit. */
    bool takes_request;
    const struct strings *fixed_scopes; /* what it asks for whatever the request says; NULL unless it does */
    const struct strings *fixed_audiences;
};

#define SAMPLE_JTI "0000000000000000000000" /* as long as a real one */

struct decision_input {
    const struct token_defaults *defaults;
    const struct strings *usual_audiences; /* the service's; empty if they are not known */
    const struct trust_policy *policy;
    const struct caller *caller; /* NULL for an anonymous one that is admitted */
    const struct token_request *request;
    const struct gate *gate;              /* if not NULL, this says what is asked for, and not the request */
    bool has_services;                    /* else svc:// is an audience like any other */
    const struct service_policy *service; /* that of token_request_service(); NULL if there is none */
    int64_t now;
    int64_t last_expiry; /* the latest that the signer's key allows; 0 for any */
    const char *jti;
};

/* It starts zeroed, and must not move. It keeps what is known even of a caller who is refused, for the audit
 * line; but not the caller's claims, which parsed can be a hundred times their size. */
struct decision {
    char *caller;      /* its subject, after its issuer's prefix */
    char *idp;         /* NULL for an anonymous caller */
    bool has_grant;    /* though it may have asked for more */
    char *rule;        /* the last that matched */
    char *denied_by;   /* the name of a deny entry */
    char *revoked_by;  /* or of a revocation */
    char *why_nothing; /* for the operator alone, if nothing is granted though it is not for want of a rule */
    size_t rules_passed;         /* so many of the policy's came before the one that decided */
    size_t steps;                /* the work that it took */
    bool lacked_usual_audiences; /* they were not known, and could have changed the outcome */
    char *shown_jti;             /* of a genuine token of ours */
    char *service_issuer;        /* the `iss`, if the token is for a service */
    struct service_caller named; /* the caller as a service's policy sees it, if one was asked */
    char *role;
    char *subject;
    struct strings scopes;
    struct strings audiences;
    struct claims claims; /* it points into the rest, and to the input's jti */
    struct text payload;  /* those claims as JSON */
    size_t max_size;      /* of the signed token */
};

#define OWNED_DECISION CLEANUP(decision_free) struct decision

MUST_CHECK bool decide(const struct decision_input *input, struct decision *out, struct refusal *refusal);

/* Whether the caller may guard input->service. The request and the jti are not used. A caller who is denied
 * or revoked is not a guard. */
MUST_CHECK bool decide_guard(const struct decision_input *input, struct decision *out,
                             struct refusal *refusal);

void decision_free(struct decision *decision);

/* For a token that has turned out larger than its `max_size`. Returns false. */
bool refuse_too_large(struct refusal *refusal);
