/* Reads the trust file, and runs its tests. */
#pragma once

#include "policy/reader.h"

#define OWNED_TRUST_REPORT CLEANUP(trust_report_free) struct trust_report

void trust_report_free(struct trust_report *report);

/* Returns the policy; or NULL, if the report has errors or failures. */
struct trust_policy *trust_file_parse(const struct text *text, const struct trust_file_options *options,
                                      struct trust_report *report);

/* For a text that has loaded, with options that hold at least the cluster's names of that time, and `more`
 * entries of each kind that are sound. It depends on nothing else, so it cannot fail. No test is run. */
struct trust_policy *trust_file_reread(const struct text *text, const struct trust_file_options *options,
                                       const struct extra_entries more[RESTRICTION_KINDS]);

/* Whether the JSON `entry` would be without error in the file that `policy` came from. */
bool trust_file_accepts_entry(const struct trust_policy *policy, const struct trust_file_options *options,
                              enum restriction kind, char *entry);

/* Gives the issuers' URLs, if the top of the file and its issuers have no error. */
MUST_CHECK bool trust_file_list_issuers(const struct text *text, const struct trust_file_options *options,
                                        struct strings *urls);
