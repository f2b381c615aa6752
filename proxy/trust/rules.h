/* Matching a verified token's claims against the rules. */
#pragma once

#include "trust/policy.h"

/* Once, when the policy has been read without an error. Until then no rule matches. */
void rules_prepare(struct trust_policy *policy);

/* The first rule of `issuer` whose conditions all hold for the claims in `json`, or NULL. */
const struct rule *rules_match(const struct trust_policy *policy, const struct trusted_issuer *issuer,
                               json_object *json);

/* The pieces of that, for explaining it. A name that starts with '/' is a JSON pointer. */
json_object *claim_named(json_object *claims, const char *name);
bool condition_holds(const struct condition *condition, json_object *value);

/* The whole of `value`; '*' stands for any run of characters, and nothing else is special. */
bool pattern_matches(const struct pattern *pattern, const char *value, size_t length);
