/* Reads the trust file. */
#pragma once

#include "trust/policy.h"

/* Returns the policy, or NULL after adding every error, each with its place. With `plugin` the rules
 * choose Vault roles; without it they choose claims. */
struct trust_policy *trust_file_parse(const struct text *text, bool plugin, struct strings *errors);

/* Gives the issuers' URLs, if the file has no error outside its rules. */
MUST_CHECK bool trust_file_list_issuers(const struct text *text, bool plugin, struct strings *urls);
