/* The sections of the trust file that have a file of their own. */
#pragma once

#include "policy/trust_file.h"
#include "policy/trust_reader.h"
#include "policy/trust_salvage.h"

/* Strict JSON, within the limits of a trust file. */
MUST_CHECK bool trust_file_scan(const struct text *text, struct error *error);

/* For a text that has loaded, with options that hold at least the cluster_names of that time. It depends on
 * nothing else, so it cannot fail. No test is run, and the rules are not prepared. */
struct trust_policy *trust_file_reread(const struct text *text, const struct trust_file_options *options);

/* "rules", "deny" and "revoked", once the issuers have been read. */
void trust_read_rules(const struct trust_reader *top, const struct trust_file_options *options,
                      struct trust_policy *policy);

/* Adds deny entries or revocations to a policy whose cluster has been located. False if one has an error. */
bool trust_append_entries(struct trust_policy *policy, const struct trust_file_options *options,
                          enum restriction kind, const struct salvaged_entries *more);

void trust_read_gates(const struct trust_reader *top, const struct trust_file_options *options,
                      struct trust_policy *policy);

/* "tests", last. They are only read, and not run, if the file has errors. */
void trust_run_tests(const struct trust_reader *top, const struct trust_file_options *options,
                     const struct trust_policy *policy, struct trust_report *report);

/* For a policy that has been read without an error, and prepared. */
void trust_find_warnings(const struct trust_policy *policy, struct strings *warnings);

/* Beside a source of keys, a url is only a name, whatever it says. */
static inline bool is_in_cluster(const struct issuer_source *source)
{
    return same_string(source->url, IN_CLUSTER) && !source->jwks_url && !source->discovery_url &&
           !source->jwks_file;
}

/* Once the issuers have been read. */
void trust_locate_cluster(const struct trust_file_options *options, struct trust_policy *policy);

/* A condition that accepts one name of the cluster is made to accept all. Returns NULL, or why it could never
 * match. `grants` is true for that of a rule. */
const char *trust_name_cluster(struct trust_policy *policy, struct condition *condition, bool grants);
