/* An AdmissionReview of admission.k8s.io/v1, and its answer. */
#pragma once

#include "inject/sidecar.h"

enum { MAX_REVIEW_BYTES = 2 * 1024 * 1024 }; /* etcd stores objects of 1.5 MiB */

enum review_outcome {
    REVIEW_INJECTED,
    REVIEW_UNCHANGED,
    REVIEW_REFUSED,
    REVIEW_MALFORMED,
    REVIEW_OUTCOME_COUNT
};

/* It starts zeroed. */
struct review {
    enum review_outcome outcome;
    struct text reply;  /* unless it was malformed */
    struct error cause; /* if it was refused or malformed */
    struct error pod;   /* if it was refused: NAMESPACE/NAME as the sender claims, fit for a log */
};

void review_answer(const struct injector *injector, const struct text *body, struct review *out);
