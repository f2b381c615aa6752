/* The HTTP routes. routes.c has their table, and each has a function below. */
#pragma once

#include "http_server/request.h"
#include "inject/review.h"
#include "issuance/issuance.h"
#include "net/oauth_names.h"

#define PATH_ADMIN_KEYS "/v1/admin/keys"
#define PATH_APP_PROBES "/app-probes"
#define PATH_EXCHANGE "/token/exchange"
#define PATH_INJECT "/inject"
#define PATH_INTROSPECT "/introspect"
#define PATH_JWKS "/.well-known/jwks.json"

enum { STATUS_SLOTS = 10 };

enum listener { LISTENER_MAIN, LISTENER_PROBE, LISTENER_SECURE, LISTENER_COUNT };

extern const int counted_statuses[STATUS_SLOTS];

struct route_counts {
    uint64_t replies[STATUS_SLOTS];
    struct issuance_route issuance; /* its name is set for every route */
};

/* Its owner fills in the first group, and owns them. */
struct api {
    struct issuance *issuance;
    struct server *servers[LISTENER_COUNT];       /* each may be NULL */
    bool admits_anonymous;                        /* on the main listener; the others never do */
    bool on_loopback;                             /* the main listener is */
    const char *inject_image, *inject_issuer_url; /* NULL unless it injects sidecars */
    variable_check *inject_check_setting;
    void (*write_other_metrics)(const void *other, struct text *out); /* of parts that are not below us */
    const void *other;
    struct app_probes *app_probes; /* may be NULL; gone once the issuance is closed */

    struct request_handler handler; /* for all servers */
    char *issuer_path;              /* without a final slash, so perhaps empty */
    char *services_path;            /* of the `iss` of service tokens */
    struct evbuffer *jwks;          /* the signer's keys, as the replies under way share them */
    struct route_counts *counts;    /* for each route, and last for the lack of one */
    size_t route_count;
    struct gates *gates; /* NULL until one is first asked */
    struct views *views; /* the same */
    uint64_t reviews[REVIEW_OUTCOME_COUNT];
    struct log_ration refused_pods;
};

void api_open(struct api *api); /* once the issuer's URL is known, and before the loop runs */
void api_close(struct api *api);

/* One request on its way through a route. */
struct call {
    struct api *api;
    struct request *request;
    size_t route; /* its place in the table */
    const struct server *server;
    bool on_probe_listener;
    bool for_services; /* it asks about the issuer of service tokens */
};

typedef void route_handler(const struct call *call);

route_handler serve_admin_keys, serve_token_endpoint, serve_gate, serve_view, serve_certificate, serve_ca,
    serve_injection, serve_introspection, serve_discovery, serve_jwks, serve_liveness, serve_readiness,
    serve_status, serve_metrics;

route_handler serve_app_probe, serve_drain; /* for the kubelet, beside a guard */

void injection_write_metrics(const struct api *api, struct text *out);
void gates_write_metrics(struct api *api, struct text *out);
void gates_free(struct gates *gates);

/* With a listener for probes, only that one tells where we fetch from. */
bool call_hides_addresses(const struct call *call);

/* The NAMESPACE/NAME of a path /services/NAMESPACE/NAME/..., as a new string; or NULL. */
char *call_service(const struct call *call);

/* Whether the path is of that form, and ends in `last`. */
bool call_is_to_service(const struct call *call, const char *last);

/* Adds the CA's certificate to `pem`. Until that has been read, it ends the call and returns false. */
bool call_write_ca(const struct call *call, struct text *pem);

/* Each ends the call. */
void call_reply(const struct call *call, int status, const char *content_type, const char *body);
void call_reply_shared(const struct call *call, const char *content_type, struct evbuffer *body);
void call_reply_error(const struct call *call, int status, const char *error, const char *description);
