#include "policy/overlaps.h"

#include "policy/template.h"

uint32_t names_of_subjects(const struct trust_policy *policy, const struct rule *rule)
{
    return NAMES_SUBJECT + (uint32_t)(rule->issuer - policy->issuers);
}

/* The shapes that the policy has so far, each after its `names`. */
struct seen {
    struct strings keys;
    struct string_index index;
};

static void add_shape(struct trust_policy *policy, struct seen *seen, const struct rule *rule, uint32_t names,
                      const char *template)
{
    OWNED_STRING text = template_shape(template);
    OWNED_STRING key = string_format("%u %s", names, text);
    if (!strings_add_new(&seen->keys, &seen->index, key))
        return;
    struct shape shape = { .text = policy_copy(policy, text),
                           .template = template,
                           .rule = rule,
                           .names = names,
                           .length = (uint32_t)strlen(text),
                           .head = (uint32_t)strcspn(text, SHAPE_VALUE),
                           .tail = (uint32_t)strlen(strrchr(text, *SHAPE_VALUE) + 1) };
    prefix_index_add(&policy->shape_index,
                     (struct prefix){ shape.text, shape.head, names, policy->shape_count });
    policy->shapes = memory_grow(policy->shapes, policy->shape_count, sizeof shape);
    policy->shapes[policy->shape_count++] = shape;
}

void overlaps_prepare(struct trust_policy *policy)
{
    struct seen seen = { 0 };
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
        for (uint32_t names = 0; names < NAMES_SUBJECT; names++) {
            const struct granted_list *list = list_of(&rule->grant, names);
            for (size_t i = 0; i < list->items.count; i++)
                if (is_template(list, i))
                    add_shape(policy, &seen, rule, names, list->items.items[i]);
        }
        if (rule->grant.subject_is_template)
            add_shape(policy, &seen, rule, names_of_subjects(policy, rule), rule->grant.subject);
    }
    prefix_index_sort(&policy->shape_index);
    string_index_free(&seen.index);
    strings_free(&seen.keys);
}

const struct shape *overlaps_find(const struct trust_policy *policy, uint32_t names, const char *text,
                                  const char *own, size_t *steps)
{
    size_t length = strlen(text);
    size_t least_fixed = shape_fixed_length(own);
    struct prefix_search search = prefix_search(&policy->shape_index, names, text);
    for (const struct prefix *found; (found = prefix_next(&search)) && ++*steps <= DECISION_MAX_STEPS;) {
        const struct shape *each = &policy->shapes[found->item];
        if (each->head + each->tail >= length ||
            !same_string(each->text + each->length - each->tail, text + length - each->tail))
            continue;
        *steps += (length + each->length) / BYTES_PER_STEP;
        if (shape_fixed_length(each->text) >= least_fixed && !same_string(each->text, own) &&
            shape_yields(each->text, text))
            return each;
    }
    return NULL;
}

bool overlaps_check(const struct trust_policy *policy, uint32_t names, const char *text, const char *own,
                    size_t *steps, struct error *error)
{
    const struct shape *owner = overlaps_find(policy, names, text, own, steps);
    return !owner ||
           fail(error, "its %s \"%.80s\" is what the template %.80s of rule %.80s gives another caller",
                names == NAMES_SCOPE      ? "scope"
                : names == NAMES_AUDIENCE ? "audience"
                                          : "subject",
                text, owner->template, owner->rule->name);
}
