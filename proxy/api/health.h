/* The dependencies' state, as probes and people see it. */
#pragma once

#include "api/api.h"
#include "probes/readiness.h"

enum { HEALTH_CHECK_COUNT = 5 };

struct health {
    struct readiness_check checks[HEALTH_CHECK_COUNT];
    struct error causes[HEALTH_CHECK_COUNT];
};

/* Returns whether we are ready. It only looks: no probe ever causes a fetch. */
bool health_assess(const struct api *api, struct health *health);

/* Appends "metadata: cause; signer: cause" for what is awaited. */
void health_write_awaited(const struct health *health, struct text *out);

void serve_liveness(const struct call *call);
void serve_readiness(const struct call *call);
void serve_status(const struct call *call);
