/* Files each rule under what one of its claims must start with, so that a token meets few rules in full. */
#pragma once

#include "trust/policy.h"

/* Once, when the policy has been read without an error. Until then no rule matches. */
void rule_index_build(struct trust_policy *policy);
