/* What a token of ours carries from the one that it was made from. All of this is pure. */
#pragma once

#include "jose/claims.h"
#include "trust/policy.h"

/* Adds the claims that rules put in `parent` to `members`, each after a comma. */
void own_token_copy_added(json_object *parent, struct text *members);

size_t own_token_ancestor_count(json_object *claims);

/* Gives the token in `payload` its ancestors: `parent`, and then the parent's own. False if it nests too
 * deep. */
MUST_CHECK bool own_token_add_ancestors(json_object *parent, struct text *payload);

/* The first revocation that matches the token or one of its ancestors, or NULL. */
const struct rule *own_token_find_revocation(const struct trust_policy *policy, json_object *claims,
                                             size_t *steps);
