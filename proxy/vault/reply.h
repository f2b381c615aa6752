/* What an answer from Vault means. */
#pragma once

#include "http_client/fetch.h"

enum vault_problem {
    VAULT_UNAVAILABLE, /* no answer, sealed, overloaded, or we have no token */
    VAULT_NOT_YET,     /* an election, or a replica that lags: worth asking again at once */
    VAULT_DEAD_TOKEN,
    VAULT_DENIED,
    VAULT_BARRED, /* by something before Vault: a gateway, or an HTTP proxy */
    VAULT_NOT_FOUND,
    VAULT_REJECTED, /* any other status */
    VAULT_GARBLED,  /* 200, but not JSON */
    VAULT_FINE,
};

/* Whether time alone fixes it. RETRY_STATUSES changes a reply's outcome, but never its problem. */
static inline bool vault_problem_passes(enum vault_problem problem)
{
    return problem == VAULT_UNAVAILABLE || problem == VAULT_NOT_YET;
}

struct vault_reply {
    enum vault_problem problem;
    enum outcome outcome;
    struct error error;
    long status;
    bool too_large;
    char said[300]; /* Vault's own words */
    int64_t retry_after_ms;
    json_object *json;             /* NULL unless VAULT_FINE */
    const struct strings *secrets; /* that the request carried; NULL if none was sent */
    bool is_absent;                /* Vault itself, and no gateway, says that nothing is at the path */
};

/* Whether a caller is to hear of a bad answer, rather than that the signer is unavailable. */
static inline bool vault_reply_is_rejection(const struct vault_reply *reply)
{
    return reply->problem == VAULT_REJECTED || (reply->problem == VAULT_BARRED && reply->status != 403);
}

/* The reply is borrowed. */
typedef void vault_done(const struct vault_reply *reply, void *arg);

/* `path` is the one that was asked for. The caller releases the reply's `json`. */
void vault_reply_read(struct fetch_result *result, const char *path, const struct strings *secrets,
                      struct vault_reply *reply);

/* A copy of text that comes from the reply, or quotes it, without the credentials that we sent. */
char *vault_reply_quote(const struct vault_reply *reply, const char *text);

struct attempt_result vault_reply_result(const struct vault_reply *reply);

/* What a login or a renewal grants. */
struct vault_lease {
    const char *token;   /* points into the reply; NULL if it has none that is fit for a header */
    int64_t duration_ms; /* a year at most; 0 if it never ends */
    bool renewable;
};

MUST_CHECK bool vault_reply_lease(const struct vault_reply *reply, struct vault_lease *out);
