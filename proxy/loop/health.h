/* Whether we are ready, and if not, what we wait for. It only looks: no probe ever causes a fetch. */
#pragma once

#include "loop/dependency.h"
#include "probes/readiness.h"

struct health {
    struct readiness_check checks[KIND_COUNT + 2]; /* and for shutdown and the log */
    size_t count;
    size_t of_dependencies; /* so many come first, and their causes may show addresses */
    struct error causes[KIND_COUNT];
};

/* Returns whether we are ready. */
bool health_assess(const struct loop *loop, struct health *health);

/* The same, and appends "metadata: cause; signer: cause" for what is awaited. */
bool health_write_awaited(const struct loop *loop, struct text *out);
