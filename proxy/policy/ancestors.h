/* What a token of ours carries from the one that it was made from. All of this is pure. */
#pragma once

#include "jose/claims.h"
#include "policy/policy.h"

size_t ancestors_count(json_object *claims);

/* Gives the token in `payload` its ancestors: `parent`, and then the parent's own. False if it nests too
 * deep. */
MUST_CHECK bool ancestors_add(json_object *parent, struct text *payload);

/* The first revocation that matches the token or one of its ancestors, or NULL. */
const struct rule *ancestors_find_revocation(const struct trust_policy *policy, json_object *claims,
                                             size_t *steps);
