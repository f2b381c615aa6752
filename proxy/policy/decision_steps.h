/* What every kind of decision is made of. Each step that returns false has filled the refusal. */
#pragma once

#include "policy/decision.h"
#include "policy/rules.h"

enum { BACKEND_TTL_S = 120 };

/* A reply never tells of the rules. */
bool grant_nothing(struct refusal *refusal);

/* `callers_claims` are those of another issuer's token, for which the one with `claims` is to be issued. */
bool check_not_revoked(const struct decision_input *input, json_object *claims, json_object *callers_claims,
                       struct decision *out, struct refusal *refusal);

/* Leaves in `out` each item that is asked for and granted, once; or all of `granted` if none is asked for.
 * Returns the first that is not granted, or NULL. */
const char *narrow(const struct strings *asked, const struct strings *granted, bool trim,
                   struct strings *out);

/* False if the request asks for more than the offer has. */
bool fit_request(const struct decision_input *input, const struct offer *offer, struct decision *out,
                 struct refusal *refusal);

bool write_token(const struct decision_input *input, const struct offer *offer, struct decision *out,
                 struct refusal *refusal);

bool refuse_too_costly(struct decision *out, struct refusal *refusal, const char *what);

const char *reserved_subject(const struct decision_input *input);

bool check_not_denied(const struct decision_input *input, struct matcher *matcher, struct decision *out,
                      struct refusal *refusal);
