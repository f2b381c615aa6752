/* The views that guards ask for. The keys and the revocations are written once for each change of them. */
#pragma once

#include <event2/buffer.h>

#include "keys/ca.h"
#include "sign/signer.h"
#include "sources/in_force.h"

struct written_view {
    char *etag;            /* in its quotes; it depends on the bytes alone, so replicas agree */
    struct evbuffer *body; /* for evbuffer_add_buffer_reference(), which keeps it alive */
};

struct views *views_new(void);
void views_free(struct views *views);

/* Valid until the next call. `own_issuer` is TOKEN_ISSUER. `ca` is NULL, or has been read. */
const struct written_view *views_get(struct views *views, const struct trust *trust,
                                     const struct service_policy *service, const char *own_issuer,
                                     const struct signer *signer, const struct ca *ca);
