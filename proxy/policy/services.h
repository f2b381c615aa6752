/* A service's policy: who may send it which requests, and who may guard it. */
#pragma once

#include "policy/policy.h"
#include "policy/requests.h"

#define SERVICE_SCHEME "svc://"
#define SERVICE_NAME_FORM "NAMESPACE/NAME, each of up to 63 lower-case letters, digits and inner hyphens"

size_t dns_label_length(const char *text); /* of the one that it starts with, or 0 */
bool is_service_name(const char *name);

/* NAME.NAMESPACE.svc, which a guard's certificate proves. `name` is a service's. */
char *service_host(const char *name);

/* What is wrong with an item of "serviceAccounts" and how to mend it, or NULL. */
const char *account_pattern_error(const char *account);

/* The `iss` of service tokens, as a new string, for that TOKEN_ISSUER. */
char *services_issuer(const char *own_issuer);

/* Reads an AccessPolicy's spec, from JSON text that json_scan() has passed. NULL if it adds to `errors`. */
struct service_policy *service_policy_parse(const char *name, const char *spec, struct strings *errors);

/* That of an AccessPolicy which admits nobody. The name is not checked. */
struct service_policy *service_policy_closed(const char *name);

/* Appends what service_policy_parse() reads. */
void service_policy_write(const struct service_policy *service, struct text *out);

/* Who calls, as far as a policy can tell. A service token carries all of it. It starts zeroed. */
struct service_caller {
    char *subject;      /* the `sub` that we issue */
    char *account;      /* NAMESPACE/NAME for a service account of this cluster; else NULL */
    bool is_let_in;     /* by its issuer's for_services */
    char *jti;          /* these two of its service token, if it showed one */
    int64_t expires_at; /* from that second on, the token is too old */
};

#define OWNED_SERVICE_CALLER CLEANUP(service_caller_free) struct service_caller

void service_caller_free(struct service_caller *caller);

bool allow_entry_names(const struct allow_entry *entry, const struct service_caller *caller);
/* The first that names the caller, or NULL. */
const struct allow_entry *service_find_entry(const struct service_policy *service,
                                             const struct service_caller *caller);
bool service_names_guard(const struct service_policy *service, const struct service_caller *caller);

/* Audit mode is not applied to it: the guard passes a refused request on if the policy `audits`. */
struct verdict {
    int status;         /* 0 if the request is admitted; else 401 or 403 */
    size_t entry;       /* the place in "allow" of the one that admits it */
    const char *reason; /* of a refusal: a constant, fit for the log and the client */
};

/* `caller` is NULL without a good token. */
struct verdict service_judge(const struct service_policy *service, const struct service_caller *caller,
                             const struct judged_request *request);
