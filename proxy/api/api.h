/* What the routes work with, and what they count. */
#pragma once

#include "api/refusal.h"
#include "http_server/server.h"
#include "issuance/rate_limit.h"
#include "metadata/metadata.h"
#include "sign/signer.h"
#include "trust/trust.h"

enum { MAX_QUEUE_MS = 3000 }; /* a request that has waited so long for the CPU is shed */
enum { ROUTE_SLOTS = 11, STATUS_SLOTS = 9, LISTENER_COUNT = 2 };

struct api_counts {
    uint64_t requests[ROUTE_SLOTS][STATUS_SLOTS];
    uint64_t issued[TOKEN_ROUTE_COUNT];
    uint64_t refused[TOKEN_ROUTE_COUNT][REFUSAL_COUNT];
    struct histogram request_durations[TOKEN_ROUTE_COUNT];
    struct histogram sign_durations;
};

/* Everything is borrowed. */
struct api {
    struct loop *loop;
    struct metadata *metadata;
    struct signer *signer;
    struct trust *trust;                    /* NULL without a trust file */
    struct rate_limit *rate_limit;          /* NULL if off */
    struct server *servers[LISTENER_COUNT]; /* the main one, and the probes' or NULL */

    const char *issuer;
    const char *issuer_path; /* without a final slash, so perhaps empty */
    const char *anonymous_subject;
    const struct grant *anonymous_grant; /* also lends its lifetime to rules that name none */
    bool admits_anonymous;
    bool on_loopback;

    bool stopping;         /* unready, but still serving */
    bool closed;           /* the dependencies may be gone: nothing but 503 */
    struct evbuffer *jwks; /* owned: the signer's keys, as the replies under way share them */
    struct api_counts counts;
};

/* One request on its way through a route. */
struct call {
    struct api *api;
    struct request *request;
    size_t route; /* its slot in the counts */
    bool on_probe_listener;
};

extern const int counted_statuses[STATUS_SLOTS];

#define PATH_ADMIN_KEYS "/v1/admin/keys"
#define PATH_EXCHANGE "/token/exchange"
#define PATH_JWKS "/.well-known/jwks.json"
#define GRANT_TYPE_EXCHANGE "urn:ietf:params:oauth:grant-type:token-exchange"

/* With a listener for probes, only that one tells where we fetch from. */
bool call_hides_addresses(const struct call *call);

/* Runs `job` now or when the CPU allows, and returns true; unless there is no memory for the call to wait. */
MUST_CHECK bool call_schedule(const struct call *call, enum lane lane, struct job *job);

/* Each ends the call. */
void call_reply(const struct call *call, int status, const char *content_type, const char *body);
void call_reply_shared(const struct call *call, const char *content_type, struct evbuffer *body);
void call_reply_error(const struct call *call, int status, const char *error, const char *description);
