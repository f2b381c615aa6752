/* The sections of the trust file that have a file of their own. */
#pragma once

#include "config/trust_file.h"
#include "config/trust_reader.h"

/* "rules", "deny" and "revoked", once the issuers have been read. */
void trust_read_rules(const struct trust_reader *top, const struct trust_file_options *options,
                      struct trust_policy *policy);

void trust_read_gates(const struct trust_reader *top, const struct trust_file_options *options,
                      struct trust_policy *policy);

/* "tests", last. They are only read, and not run, if the file has errors. */
void trust_run_tests(const struct trust_reader *top, const struct trust_file_options *options,
                     const struct trust_policy *policy, struct trust_report *report);
