#include "api/refusal.h"

/* The second column follows RFC 8693 section 2.2.2 and RFC 6749 section 5.2. */
/* clang-format off */
const struct refusal_form refusal_forms[REFUSAL_COUNT] = {
    [REFUSAL_BAD_REQUEST]        = { "bad_request",        { { 400, "invalid_request" },    { 400, "invalid_request" } } },
    [REFUSAL_GRANT_TYPE]         = { "grant_type",         { { 400, "invalid_request" },    { 400, "unsupported_grant_type" } } },
    [REFUSAL_NOT_READY]          = { "not_ready",          { { 503, "not_ready" },          { 503, "not_ready" } } },
    [REFUSAL_OVERLOADED]         = { "overloaded",         { { 503, "signer_unavailable" }, { 503, "signer_unavailable" } } },
    [REFUSAL_BROWSER]            = { "browser",            { { 403, "access_denied" },      { 400, "invalid_request" } } },
    [REFUSAL_NO_TOKEN]           = { "no_token",           { { 401, "invalid_token" },      { 400, "invalid_request" } } },
    [REFUSAL_INVALID_TOKEN]      = { "invalid_token",      { { 401, "invalid_token" },      { 400, "invalid_request" } } },
    [REFUSAL_ISSUER_UNRESOLVED]  = { "issuer_unresolved",  { { 401, "issuer_unresolved" },  { 401, "issuer_unresolved" } } },
    [REFUSAL_ISSUER_AWAITED]     = { "issuer_awaited",     { { 503, "issuer_unresolved" },  { 503, "issuer_unresolved" } } },
    [REFUSAL_NO_RULE]            = { "no_rule",            { { 403, "access_denied" },      { 400, "invalid_request" } } },
    [REFUSAL_SCOPE]              = { "scope",              { { 403, "access_denied" },      { 400, "invalid_scope" } } },
    [REFUSAL_AUDIENCE]           = { "audience",           { { 403, "access_denied" },      { 400, "invalid_target" } } },
    [REFUSAL_LIFETIME]           = { "lifetime",           { { 403, "access_denied" },      { 400, "invalid_request" } } },
    [REFUSAL_RATE_LIMITED]       = { "rate_limited",       { { 429, "rate_limited" },       { 429, "rate_limited" } } },
    [REFUSAL_SIGNER_UNAVAILABLE] = { "signer_unavailable", { { 503, "signer_unavailable" }, { 503, "signer_unavailable" } } },
    [REFUSAL_SIGNER_ERROR]       = { "signer_error",       { { 502, "signer_error" },       { 502, "signer_error" } } },
};
/* clang-format on */
