/* What a caller asks for, and the token that this comes to under its grant. */
#pragma once

#include "api/refusal.h"
#include "metadata/service.h"
#include "trust/policy.h"

/* It starts zeroed; what stays so is not narrowed. */
struct wish {
    struct text caller_token;
    struct strings scopes;
    struct strings audiences;
    int64_t ttl_s;
    bool wants_jwt_type; /* the same token under another name, in an exchange */
};

void wish_free(struct wish *wish);

/* A parameter that looks like narrowing must never get the whole grant in silence. The first takes the name
 * of one that the route is about to ignore; the second takes the query, all of which is ignored. */
MUST_CHECK bool wish_refuse_ignored(const char *name, const char *fix, struct denial *denial);
MUST_CHECK bool wish_check_query(const char *encoded, struct denial *denial);

/* Refuses a wish for more than `grant`, and fills in from it what the wish leaves open. */
MUST_CHECK bool wish_settle(struct wish *wish, const struct grant *grant, int64_t default_ttl_s,
                            const struct service *service, struct denial *denial);
