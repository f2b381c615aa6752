/* What the routes work with, and what they count. */
#pragma once

#include "api/rate_limit.h"
#include "api/refusal.h"
#include "metadata/metadata.h"
#include "net/server.h"
#include "sign/signer.h"
#include "trust/trust.h"

enum { ROUTE_SLOTS = 10, STATUS_SLOTS = 9, LISTENER_COUNT = 2 };

struct api_counts {
    uint64_t requests[ROUTE_SLOTS][STATUS_SLOTS];
    uint64_t issued[TOKEN_ROUTE_COUNT];
    uint64_t refused[TOKEN_ROUTE_COUNT][REFUSAL_COUNT];
    struct histogram request_durations[TOKEN_ROUTE_COUNT];
    struct histogram sign_durations;
};

/* Everything is borrowed. */
struct api {
    struct supervisor *supervisor;
    struct metadata *metadata;
    struct signer *signer;
    struct trust *trust;                    /* NULL without a trust file */
    struct rate_limit *rate_limit;          /* NULL if off */
    struct server *servers[LISTENER_COUNT]; /* the main one, and the probes' or NULL */

    const char *issuer;
    const char *anonymous_subject;
    const struct grant *anonymous_grant; /* also lends its lifetime to rules that name none */
    bool admits_anonymous;
    bool on_loopback;

    bool stopping; /* unready, but still serving */
    bool closed;   /* the dependencies may be gone: nothing but 503 */
    struct api_counts counts;
};

/* One request on its way through a route. */
struct call {
    struct api *api;
    struct request *request;
    size_t route; /* its slot in the counts */
};

extern const int counted_statuses[STATUS_SLOTS];

#define PATH_ADMIN_KEYS "/v1/admin/keys"
#define PATH_EXCHANGE "/token/exchange"
#define PATH_JWKS "/.well-known/jwks.json"
#define GRANT_TYPE_EXCHANGE "urn:ietf:params:oauth:grant-type:token-exchange"

/* Each ends the call. */
void call_reply(const struct call *call, int status, const char *content_type, const char *body);
void call_reply_error(const struct call *call, int status, const char *error, const char *description);
