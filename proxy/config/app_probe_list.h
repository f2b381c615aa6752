/* Reads APP_PROBES, whose entries are written as Kubernetes writes a probe. */
#pragma once

#include "api/app_probes.h"

/* `out` starts zeroed, and must be freed even after a failure. */
MUST_CHECK bool app_probe_list_parse(const char *json, struct app_probe_list *out, struct error *error);

bool expect_app_probes(const char *json, struct error *error);
