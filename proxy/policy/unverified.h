/* An address that its issuer calls unverified (OIDC Core 5.1) is only what the caller typed. A rule may rely
 * on one only if it has a condition on the claim that says so. */
#pragma once

#include "policy/policy.h"
#include "policy/template.h"

/* Fails if a condition of the rule is on such an address, or the issuer takes its subject from one. */
MUST_CHECK bool unverified_check_conditions(const struct rule *rule, json_object *claims,
                                            struct error *error);

MUST_CHECK bool unverified_check_template(const struct rule *rule, const char *template,
                                          enum template_use purpose, json_object *claims,
                                          struct error *error);

/* Whether the rule has a condition on a flag that lets an unverified address by. */
bool unverified_may_accept(const struct rule *rule);
