/* What a guard logs and counts. */
#pragma once

#include "base/metrics.h"
#include "http_server/relay.h"
#include "issuance/ration.h"
#include "traffic/guard_tokens.h"

enum guard_outcome {
    GUARD_ADMITTED,
    GUARD_UNAUTHORIZED,
    GUARD_FORBIDDEN,
    GUARD_UNAVAILABLE,
    GUARD_OUTCOME_COUNT
};

/* The outcomes, as finely as the metrics tell them apart. */
enum guard_tally {
    TALLY_ADMITTED,
    TALLY_NO_TOKEN,
    TALLY_INVALID_TOKEN,
    TALLY_CALLER_NOT_ALLOWED,
    TALLY_REQUEST_NOT_ALLOWED,
    TALLY_NO_VIEW,
    TALLY_COUNT
};

enum { GUARD_MAX_CALLERS = 256 };

struct judgement {
    enum guard_outcome outcome;
    bool passes;        /* it is admitted, or the policy only audits */
    size_t entry;       /* that admits it */
    const char *reason; /* of any other outcome */
    bool names_caller;  /* of a forbidden one: an entry does, but for other requests */
    struct shown_token token;
};

/* It starts zeroed, but for the first two. */
struct guard_report {
    const char *service;
    bool logs_all;

    struct strings callers;
    struct string_index index;
    uint64_t (*counts)[TALLY_COUNT]; /* for each of the callers */
    struct histogram durations;
    uint64_t upstream_failures;
    uint64_t cuts;
    /* Apart, so that a flood of one kind hides no other. */
    struct log_ration refusal_rations[GUARD_OUTCOME_COUNT];
    struct log_ration failure_ration;
    struct log_ration cut_ration;
};

void guard_report_judged(struct guard_report *report, const struct exchange *exchange,
                         const struct judgement *judgement);
void guard_report_cut(struct guard_report *report, const struct exchange *exchange,
                      const struct judgement *judgement);

/* For a request that was passed on. */
void guard_report_ended(struct guard_report *report, const struct exchange *exchange,
                        const struct exchange_result *result);

void guard_report_write_metrics(const struct guard_report *report, struct text *out);
void guard_report_free(struct guard_report *report);
