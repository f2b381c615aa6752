/* The steps of reading a trust file, in their order. */
#pragma once

#include "policy/reader.h"

void read_issuers(const struct reader *top);
void locate_cluster(struct trust_policy *policy, const struct own_cluster *cluster);

/* A condition that accepts one name of the cluster is made to accept all. Returns NULL, or why it could never
 * match. `grants` is true for that of a rule. */
const char *name_cluster(struct trust_policy *policy, struct condition *condition, bool grants);

/* "rules", "deny" and "revoked". The last two are each followed by their entries in `more`. */
void read_entries(const struct reader *top, const struct extra_entries more[RESTRICTION_KINDS]);
void read_gates(const struct reader *top);
void read_services(const struct reader *top);

/* The object in `member`, as a rule's "claims". `grants` is false for a deny entry or a revocation. */
void read_conditions(const struct reader *reader, const char *member, struct rule *rule, bool grants);

/* For a policy that has been read without an error, and prepared. */
void find_warnings(const struct trust_policy *policy, struct strings *warnings);

/* They are only read, and not run, if the file has errors. */
void run_tests(const struct reader *top, struct trust_report *report);
