/* One token that is kept fresh for the operator's own use, in a file or at a forward. It is a dependency,
 * whose attempt is one request to issuance. */
#pragma once

#include "issuance/issuance.h"

/* One token of the series. */
struct edition {
    char *token;
    char *jti;          /* may be NULL */
    int64_t expires_at; /* by our clock, in Unix seconds */
    struct instant made_at;
    int64_t life_ms;
    int64_t renewal_ms; /* its age when it is due */
};

/* Who may have to do without the token. */
enum kept_need {
    NEED_TOKEN,   /* the process is unready without it */
    NEED_ANSWER,  /* only until it has been given or refused once: the grant is another team's */
    NEED_NOTHING, /* whatever happens, the process stays ready and goes on */
};

/* All is borrowed, and but for `name` and `known_audiences` must last. The hooks may be NULL. */
struct kept_options {
    enum dependency_kind kind;
    const char *name;
    struct backoff backoff;
    struct issuance_route *route;
    const char *file; /* for the audit line */
    const struct token_request *request;
    const struct strings *known_audiences; /* the service's, or empty if those are still to be fetched */
    enum kept_need need;
    bool once; /* it is never renewed */

    enum outcome (*prepare)(void *arg, struct error *error); /* before the first request */
    /* Puts the token to use. After a failure it is called again, by the backoff. */
    enum outcome (*deliver)(void *arg, const struct edition *edition, struct error *error);
    const char *description; /* for `check`, which only prepares */
    void *arg;
};

enum kept_state {
    KEPT_RESTING,
    KEPT_PARKED,  /* its attempt waits for the first attempt of something that it needs */
    KEPT_BLOCKED, /* its last attempt failed, as something that it needs is failing */
    KEPT_ISSUING,
};

/* Others may read the first group of fields. */
struct kept_token {
    struct requester requester;
    struct dependency *dependency; /* to wait for it is to ask again, at most once a second */
    struct edition latest;         /* kept so that it can be delivered again while the source is down */
    bool undelivered;              /* attempts are trying to deliver the latest */
    bool refused;                  /* the last request was, and did not merely fail */

    struct issuance *issuance;
    struct kept_options options;
    struct subscriber subscriber;
    struct dependency *source;
    uint64_t source_version; /* when it last answered us */
    enum kept_state state;
    struct instant asked_at;
    struct edition next; /* it waits for its audit line */
    char *in_use;        /* the token that was last delivered */
    bool dead;           /* that token; a clock that is put right, say, revives it */
    bool judged;         /* that token, in the loop's epoch `judged_in` */
    uint64_t judged_in;
};

/* Fails for a token that the anonymous grant can never give. */
struct kept_token *kept_token_new(struct issuance *issuance, const struct kept_options *options,
                                  struct error *error);

/* NULL unless there is one that may be used now. Borrowed until the loop turns. */
const char *kept_token_value(const struct kept_token *kept);

/* Gets a new token although this one is not due. It stays in use until then. */
void kept_token_renew(struct kept_token *kept);

/* For a delivery that has been undone. If it fails again, attempts take over. */
bool kept_token_deliver_again(struct kept_token *kept);

/* Whether what `need` names has happened, at least once. */
bool kept_token_is_settled(const struct kept_token *kept);

/* Before the signer is freed. A request under way may still end in a delivery, until kept_token_free(). */
void kept_token_stop(struct kept_token *kept);
void kept_token_free(struct kept_token *kept); /* takes NULL */
