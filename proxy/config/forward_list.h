/* Reads FORWARDS. */
#pragma once

#include "traffic/forward.h"

/* It starts zeroed. */
struct forward_list {
    struct forward_options items[MAX_FORWARDS];
    size_t count;
};

#define OWNED_FORWARD_LIST CLEANUP(forward_list_free) struct forward_list

MUST_CHECK bool forward_list_parse(const char *json, struct forward_list *out, struct error *error);
MUST_CHECK bool expect_forwards(const char *json, struct error *error);
void forward_list_free(struct forward_list *list);
