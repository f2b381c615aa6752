/* What an AccessPolicy's status says. It has no time in it, so all replicas write the same bytes. */
#pragma once

#include "sources/policy_set.h"

/* A new string, for people: whether the policy is in force, and if not, why and what to do. */
char *policy_status_message(const struct access_policy *policy);

/* Both append a status as JSON, in one form: the one that it should have, and the one that `object` has. */
void policy_status_write(const struct access_policy *policy, struct text *out);
void policy_status_copy(json_object *object, struct text *out);
