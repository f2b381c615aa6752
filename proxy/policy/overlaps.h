/* Two templates can yield one text for two callers. The text then belongs to the template that spells out
 * more of it, and the caller who would get it from the other is refused. */
#pragma once

#include "policy/policy.h"

/* Texts are compared only within one of these. Subjects have one for each issuer, from NAMES_SUBJECT on. */
enum { NAMES_SCOPE, NAMES_AUDIENCE, NAMES_SUBJECT };

/* A template without the names of its claims. The policy has each once. */
struct shape {
    const char *text;        /* see template_shape() */
    const char *template;    /* one that has it */
    const struct rule *rule; /* and whose that is */
    uint32_t names;
    uint32_t length;
    uint32_t head; /* the lengths of the text before the first value, and after the last */
    uint32_t tail;
    uint32_t group_end; /* the next that differs in `names`, `head` or `tail` */
};

void overlaps_prepare(struct trust_policy *policy); /* for rules_prepare() */

/* A shape that can yield `text`, has at least `least_fixed` bytes of literal text, and is not `own`; or NULL.
 * `own` may be NULL. The work is added to `steps`, and stops when those of a decision are spent. */
const struct shape *overlaps_find(const struct trust_policy *policy, uint32_t names, const char *text,
                                  size_t least_fixed, const char *own, size_t *steps);

/* Fails if the rule would give this caller another's scope, audience or subject. Its templates must be ones
 * that the claims can fill. `subject` is the caller's own, without a prefix. */
MUST_CHECK bool overlaps_check(const struct trust_policy *policy, const struct rule *rule,
                               json_object *claims, const char *subject, size_t *steps, struct error *error);
