/* The services in WAIT_FOR. Each is a dependency until its first answer, and is never asked again. */
#pragma once

#include "http_client/fetch.h"

struct wait_for;

MUST_CHECK bool wait_for_check(const char *list, struct error *error);

/* For a list that has passed the check. */
struct wait_for *wait_for_new(struct loop *loop, const char *list, struct backoff backoff);
void wait_for_free(struct wait_for *self);
