/* Policy from the trust file, loaded at the start and whenever the file or the cluster's name changes. */
#pragma once

#include "sources/in_force.h"

/* For a new `trust`. It borrows the strings that it is given. `configmap` is the name that `path` gives, or
 * NULL for a file. Without a policy, the report says why; but a server reads a ConfigMap later. */
void file_source_start(struct trust *trust, const char *path, const char *configmap,
                       const struct trust_file_options *options, const struct cluster_options *cluster,
                       struct trust_report *report);
