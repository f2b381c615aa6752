/* The text of /metrics. No label's value comes from a request. */
#pragma once

#include "api/api.h"

/* `route_names` has a name, or NULL, for each slot of the request counts. */
void exposition_write(const struct api *api, const char *const route_names[ROUTE_SLOTS], struct text *out);
