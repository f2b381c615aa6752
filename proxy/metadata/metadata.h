/* The service that we issue tokens for, as a dependency: fetched, selected, and kept through failures. */
#pragma once

#include "loop/dependency.h"
#include "metadata/service.h"

/* The strings must outlast the metadata. */
struct metadata_options {
    const char *url; /* or else one of the next two */
    const char *file;
    const struct strings *audiences; /* at least one; the first is also the service's id */
    const char *ca_file;
    struct service_choice choice;
    struct backoff backoff;
    int64_t refresh_ms;
};

struct metadata;

struct metadata *metadata_new(struct loop *loop, const struct metadata_options *options, struct error *error);
void metadata_free(struct metadata *metadata);

/* NULL until the first success, and never after. Valid until control returns to the loop.
 * Without metadata, it is a service whose ids are empty. */
const struct service *metadata_service(const struct metadata *metadata);
