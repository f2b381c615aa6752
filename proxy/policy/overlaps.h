/* Two templates can yield one text for two callers. The text then belongs to the template that spells out
 * more of it, and the caller who would get it from the other is refused. */
#pragma once

#include "policy/policy.h"

/* Texts are compared only within one of these. Subjects have one for each issuer, from NAMES_SUBJECT on. */
enum { NAMES_SCOPE, NAMES_AUDIENCE, NAMES_SUBJECT };

static inline const struct granted_list *list_of(const struct grant *grant, uint32_t names)
{
    return names == NAMES_SCOPE ? &grant->scopes : &grant->audiences;
}

/* A template without the names of its claims. The policy has each once. */
struct shape {
    const char *text;        /* see template_shape() */
    const char *template;    /* one that has it */
    const struct rule *rule; /* and whose that is */
    uint32_t names;
    uint32_t length;
    uint32_t head; /* the lengths of the text before the first value, and after the last */
    uint32_t tail;
};

void overlaps_prepare(struct trust_policy *policy);
uint32_t names_of_subjects(const struct trust_policy *policy, const struct rule *rule);

/* A shape other than `own` that can yield `text`, and has at least as much literal text; or NULL. The work is
 * added to `steps`, and stops when those of a decision are spent. */
const struct shape *overlaps_find(const struct trust_policy *policy, uint32_t names, const char *text,
                                  const char *own, size_t *steps);

/* Fails if there is one. */
MUST_CHECK bool overlaps_check(const struct trust_policy *policy, uint32_t names, const char *text,
                               const char *own, size_t *steps, struct error *error);
