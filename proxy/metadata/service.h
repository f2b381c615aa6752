/* One entry of the api-keys service list: whom our tokens are for. */
#pragma once

#include "base/json.h"

/* It starts zeroed. */
struct service {
    char *id;
    char *name; /* may be NULL */
    struct strings audience_ids;
    bool has_audience_ids; /* an absent list is not an empty one */
    bool guessed;          /* taken only because it came first */
};

struct service_choice {
    const char *wanted; /* a name or id; NULL for nvcf-api, else the only one */
    bool may_guess;     /* among several others, take the first */
    bool pinned;        /* `wanted` is the id of the service in use, which no name may stand for */
};

/* `document` is the list, {"services":[...]}, or one bare entry. */
MUST_CHECK bool service_select(json_object *document, const struct service_choice *choice,
                               struct service *out, struct error *error);
void service_free(struct service *service);

/* Its audience ids, or else its own id. The list is borrowed. */
struct strings service_audiences(const struct service *service);
