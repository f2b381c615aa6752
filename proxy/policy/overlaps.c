#include "policy/overlaps.h"

#include <stdlib.h>

#include "policy/rules.h"
#include "policy/template.h"

/* The shapes are sorted into groups by the lengths of their two ends, and then by those ends. So a text meets
 * one search for each group, and in full only the shapes that start and end as it does. */

static int by_group(const struct shape *a, const struct shape *b)
{
    if (a->names != b->names)
        return a->names < b->names ? -1 : 1;
    if (a->head != b->head)
        return a->head < b->head ? -1 : 1;
    return (a->tail > b->tail) - (a->tail < b->tail);
}

static int by_ends(const struct shape *shape, const char *text, size_t length)
{
    int order = memcmp(shape->text, text, shape->head);
    return order
               ? order
               : memcmp(shape->text + shape->length - shape->tail, text + length - shape->tail, shape->tail);
}

static int in_shape_order(const void *first, const void *second)
{
    const struct shape *a = first;
    const struct shape *b = second;
    int order = by_group(a, b);
    order = order ? order : by_ends(a, b->text, b->length);
    order = order ? order : strcmp(a->text, b->text);
    return order ? order : (a->rule > b->rule) - (a->rule < b->rule);
}

static uint32_t subjects_of(const struct trust_policy *policy, const struct rule *rule)
{
    return NAMES_SUBJECT + (uint32_t)(rule->issuer - policy->issuers);
}

static void add_shape(struct trust_policy *policy, const struct rule *rule, uint32_t names,
                      const char *template)
{
    OWNED_STRING text = template_shape(template);
    size_t length = strlen(text);
    policy->shapes[policy->shape_count++] =
        (struct shape){ .text = memcpy(arena_bytes(&policy->arena, length + 1), text, length),
                        .template = template,
                        .rule = rule,
                        .names = names,
                        .length = (uint32_t)length,
                        .head = (uint32_t)strcspn(text, SHAPE_VALUE),
                        .tail = (uint32_t)strlen(strrchr(text, *SHAPE_VALUE) + 1) };
}

static void add_shapes(struct trust_policy *policy, const struct rule *rule, uint32_t names,
                       const struct granted_list *list)
{
    for (size_t i = 0; list->is_template && i < list->items.count; i++)
        if (list->is_template[i])
            add_shape(policy, rule, names, list->items.items[i]);
}

static size_t count_templates(const struct granted_list *list)
{
    size_t count = 0;
    for (size_t i = 0; list->is_template && i < list->items.count; i++)
        count += list->is_template[i];
    return count;
}

void overlaps_prepare(struct trust_policy *policy)
{
    if (policy->shapes) /* nothing in them depends on an issuer's name */
        return;
    size_t room = 0;
    const struct rule *end = policy->rules + policy->rule_count;
    for (const struct rule *rule = policy->rules; rule < end; rule++)
        room += count_templates(&rule->grant.scopes) + count_templates(&rule->grant.audiences) +
                rule->grant.subject_is_template;
    struct shape *shapes = policy->shapes = arena_array(&policy->arena, room, sizeof *shapes);
    for (const struct rule *rule = policy->rules; rule < end; rule++) {
        add_shapes(policy, rule, NAMES_SCOPE, &rule->grant.scopes);
        add_shapes(policy, rule, NAMES_AUDIENCE, &rule->grant.audiences);
        if (rule->grant.subject_is_template)
            add_shape(policy, rule, subjects_of(policy, rule), rule->grant.subject);
    }
    qsort(shapes, room, sizeof *shapes, in_shape_order);
    size_t count = 0;
    for (size_t i = 0; i < room; i++)
        if (count == 0 || shapes[count - 1].names != shapes[i].names ||
            !same_string(shapes[count - 1].text, shapes[i].text))
            shapes[count++] = shapes[i];
    policy->shape_count = count;
    for (size_t i = count; i-- > 0;)
        shapes[i].group_end = i + 1 < count && by_group(&shapes[i], &shapes[i + 1]) == 0
                                  ? shapes[i + 1].group_end
                                  : (uint32_t)(i + 1);
}

static const struct shape *first_with_ends(const struct shape *low, const struct shape *high,
                                           const char *text, size_t length)
{
    while (low < high) {
        const struct shape *middle = low + (high - low) / 2;
        if (by_ends(middle, text, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct shape *overlaps_find(const struct trust_policy *policy, uint32_t names, const char *text,
                                  size_t least_fixed, const char *own, size_t *steps)
{
    enum { BYTES_PER_STEP = 64 };
    size_t length = strlen(text);
    for (size_t i = 0; i < policy->shape_count; i = policy->shapes[i].group_end) {
        const struct shape *group = &policy->shapes[i];
        const struct shape *end = &policy->shapes[group->group_end];
        if (++*steps > DECISION_MAX_STEPS || group->names > names)
            break;
        if (group->names < names || group->head + group->tail >= length)
            continue;
        for (const struct shape *each = first_with_ends(group, end, text, length);
             each < end && by_ends(each, text, length) == 0 && *steps <= DECISION_MAX_STEPS; each++) {
            *steps += 1 + (length + each->length) / BYTES_PER_STEP;
            if (shape_fixed_length(each->text) >= least_fixed && !same_string(each->text, own) &&
                shape_yields(each->text, text))
                return each;
        }
    }
    return NULL;
}

static bool check_text(const struct trust_policy *policy, uint32_t names, const char *text, const char *shape,
                       size_t *steps, struct error *error)
{
    const struct shape *owner = overlaps_find(policy, names, text, shape_fixed_length(shape), shape, steps);
    return !owner ||
           fail(error, "its %s \"%.80s\" is what the template %.80s of rule %.80s gives another caller",
                names == NAMES_SCOPE      ? "scope"
                : names == NAMES_AUDIENCE ? "audience"
                                          : "subject",
                text, owner->template, owner->rule->name);
}

/* Where a list yields a text twice, the item that spells out most of it counts. */
static bool check_list(const struct trust_policy *policy, uint32_t names, const struct granted_list *list,
                       json_object *claims, size_t *steps, struct error *error)
{
    if (!list->is_template || policy->shape_count < 2)
        return true;
    OWNED_STRINGS texts = { 0 };
    OWNED_STRINGS shapes = { 0 }; /* for each text; empty for a literal */
    OWNED_STRING_INDEX seen = { 0 };
    for (size_t i = 0; i < list->items.count; i++) {
        const char *item = list->items.items[i];
        OWNED_TEXT text = { 0 };
        if (list->is_template[i] && !template_fill(item, TEMPLATE_NAME, claims, &text, error))
            return false;
        strings_add(&texts, list->is_template[i] ? text.data : item);
        strings_take(&shapes, list->is_template[i] ? template_shape(item) : string_copy(""));
        char **first = &shapes.items[string_index_add(&seen, texts.items, i)];
        char *shape = shapes.items[i];
        if (**first && (!*shape || shape_fixed_length(shape) > shape_fixed_length(*first))) {
            shapes.items[i] = *first;
            *first = shape;
        }
    }
    for (size_t i = 0; i < texts.count; i++)
        if (*shapes.items[i] && string_index_find(&seen, texts.items, texts.items[i]) == i &&
            !check_text(policy, names, texts.items[i], shapes.items[i], steps, error))
            return false;
    return true;
}

bool overlaps_check(const struct trust_policy *policy, const struct rule *rule, json_object *claims,
                    const char *subject, size_t *steps, struct error *error)
{
    const struct grant *grant = &rule->grant;
    if (!check_list(policy, NAMES_SCOPE, &grant->scopes, claims, steps, error) ||
        !check_list(policy, NAMES_AUDIENCE, &grant->audiences, claims, steps, error))
        return false;
    if (!grant->subject) /* as if by the template ${sub} */
        return check_text(policy, subjects_of(policy, rule), subject, SHAPE_VALUE, steps, error);
    if (!grant->subject_is_template)
        return true;
    OWNED_TEXT text = { 0 };
    OWNED_STRING shape = template_shape(grant->subject);
    return template_fill(grant->subject, TEMPLATE_NAME, claims, &text, error) &&
           check_text(policy, subjects_of(policy, rule), text.data, shape, steps, error);
}
