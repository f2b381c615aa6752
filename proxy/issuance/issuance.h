/* The one way to a token: request, dependencies, caller, decision, rate, signer, audit line. It knows nothing
 * of how a request came, or of how its answer travels. */
#pragma once

#include "issuance/certification.h"
#include "issuance/rate_limit.h"
#include "issuance/ration.h"
#include "metadata/metadata.h"
#include "policy/decision.h"
#include "sign/signer.h"
#include "sources/in_force.h"

enum { MAX_QUEUE_MS = 3000 }; /* a request that has waited so long for the CPU is shed */

#define NO_SUCH_GATE "the trust file has no gate of this name; check the gateway's configuration"

/* One way of asking, and what came of it. */
struct issuance_route {
    const char *name; /* in the audit line and the metrics */
    uint64_t issued;
    uint64_t refused[REFUSAL_COUNT];
    struct histogram durations;
    bool is_public; /* strangers reach it in numbers, so only so many refusals get a line */
    struct log_ration rations[REFUSAL_COUNT];
    STAILQ_ENTRY(issuance_route) link;
};

/* Its owner fills in the first eight, and owns them. */
struct issuance {
    struct loop *loop;
    struct metadata *metadata; /* NULL if the signer needs none */
    struct signer *signer;
    struct trust *trust;                /* NULL without a trust file */
    struct rate_limit *rate_limit;      /* NULL if off */
    struct ca *ca;                      /* NULL without CA_STORE */
    const struct strings *secure_names; /* which no guard may have; may be NULL */
    struct token_defaults defaults;
    bool closed;                /* the dependencies may be gone, and every request is refused */
    unsigned char random[4096]; /* for token ids: each draw from OpenSSL costs a system call */
    size_t random_left;
    uint64_t certificates_issued; /* to guards */
    struct histogram sign_durations;
    STAILQ_HEAD(, issuance_route) routes;
};

enum wait {
    WAIT_FOR_TURN,       /* the CPU or the log */
    WAIT_FOR_DEPENDENCY, /* before the caller is known */
    WAIT_FOR_SIGNER,
};

/* A request that wants an answer and no token. It waits as the others do. Unless the answer is a
 * certificate, only its refusal is logged. */
struct inquiry {
    struct issuance *issuance;
    struct decision_input input; /* without a caller */
    int64_t started_us;
    struct decision *decision; /* for the line of a refusal */
    struct text *answer;
    struct certificate_record *certificate; /* for the line of one that is issued */
    struct dependency *may_help; /* the judge sets it if an attempt of that could change a refusal */
};

struct inquiry_type {
    const char *refused;      /* the message of that line */
    bool needs_fresh_attempt; /* only one that began after the request can help */
    bool certifies;           /* the answer is kept back until its audit line has been written */
    bool (*judge)(struct inquiry *inquiry, struct refusal *refusal);
};

struct requester;

struct requester_hooks {
    /* Called again after each wait for a dependency, since parsed a request can be many times its size. */
    bool (*read)(struct requester *requester, struct token_request *request, struct refusal *refusal);
    bool (*admit_anonymous)(struct requester *requester, struct refusal *refusal);
    /* These three may be NULL. After `granted` we keep `cost` bytes, and only a gate's `read` is called
     * again. */
    bool (*may_wait)(struct requester *requester, enum wait wait);
    void (*granted)(struct requester *requester, size_t cost);
    int (*status_of)(struct requester *requester, enum refusal_reason reason); /* for the audit line */
    /* Words the answer, which is kept back until the audit line has been written. */
    void (*format)(struct requester *requester, const struct minted *minted, struct text *answer);
    /* Called once and last, with one of the two. */
    void (*finish)(struct requester *requester, const struct text *answer, const struct refusal *refusal);
};

/* The first member of its owner's struct, which is kept until `finish`. Each string may be NULL. */
struct requester {
    const struct requester_hooks *hooks;
    struct issuance_route *route;
    const struct inquiry_type *inquiry; /* NULL if it asks for a token */
    const char *peer;
    const char *certificate;
    const char *certificate_id;
    const char *file;
    const char *gate;    /* its name */
    const char *service; /* that it says it guards */
};

/* `route` is borrowed. */
void issuance_add_route(struct issuance *issuance, struct issuance_route *route);

/* `finish` may be called before this returns. */
void issuance_start(struct issuance *issuance, struct requester *requester);

/* For a token that is asked for again and again, as an anonymous caller. Returns the dependency that it comes
 * from, which lasts as long as the signer; or NULL if it can never be granted. Only for the want of a `vital`
 * token does the signer fail readiness, or end the process. */
struct dependency *issuance_source(struct issuance *issuance, const struct token_request *request,
                                   const struct strings *known_audiences, bool vital,
                                   struct refusal *refusal);

/* A dependency that every token has to wait for now, or NULL. */
struct dependency *issuance_awaited(const struct issuance *issuance);
