/* Says why a decision fell as it did. It tells of the rules, so it is for operators alone. */
#pragma once

#include "policy/decision.h"

/* In each line that these add, a caller's text cannot steer a terminal. */

/* A line for each claim that keeps `rule` from matching, or one that says that it does match. */
void explain_rule(const struct decision_input *input, const struct rule *rule, struct strings *lines);

/* The same for each of the issuer's rules that came before the one that decided, up to `most` of them. */
void explain_passed_rules(const struct decision_input *input, const struct decision *decision, size_t most,
                          struct strings *lines);

/* What was granted, or why nothing was. `refusal` is NULL after a grant. */
void explain_outcome(const struct decision *decision, const struct refusal *refusal, struct strings *lines);

/* What a guard with this policy would answer, and why. `caller` is NULL for one without a good token. True if
 * the request would reach the application. */
bool explain_request(const struct service_policy *service, const struct service_caller *caller,
                     const struct judged_request *request, struct strings *lines);
