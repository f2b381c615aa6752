#include "trust/rules.h"

bool pattern_matches(const struct pattern *pattern, const char *value, size_t length)
{
    if (length < pattern->head || memcmp(pattern->text, value, pattern->head) != 0)
        return false;
    const char *piece = pattern->text + pattern->head;
    if (!*piece)
        return length == pattern->head;

    /* Taking each middle piece at its first place never loses a match, so there is no backtracking. */
    const char *end = value + length;
    value += pattern->head;
    for (piece++;; piece++) {
        size_t size = strcspn(piece, "*");
        size_t left = (size_t)(end - value);
        if (!piece[size])
            return size <= left && memcmp(end - size, piece, size) == 0;
        value = memmem(value, left, piece, size);
        if (!value)
            return false;
        value += size;
        piece += size;
    }
}

/* A claim's value, taken out of json-c once for all the rules that look at it. */
struct claim {
    bool looked_up;
    json_object *value;
    const char *string; /* NULL unless it is one */
    size_t length;
};

static struct claim claim_of(json_object *value)
{
    const char *string = json_string(value);
    return (struct claim){ true, value, string, string ? strlen(string) : 0 };
}

static bool accepts_scalar(const struct condition *condition, const struct claim *claim)
{
    if (!claim->string)
        return json_object_is_type(claim->value, json_type_boolean) &&
               (json_is_true(claim->value) ? condition->accepts_true : condition->accepts_false);
    for (size_t i = 0; i < condition->pattern_count; i++)
        if (pattern_matches(&condition->patterns[i], claim->string, claim->length))
            return true;
    return false;
}

static bool accepts(const struct condition *condition, const struct claim *claim)
{
    size_t elements = claim->string ? 0 : json_array_length(claim->value);
    for (size_t i = 0; i < elements; i++) {
        struct claim element = claim_of(json_object_array_get_idx(claim->value, i));
        if (accepts_scalar(condition, &element))
            return true;
    }
    return accepts_scalar(condition, claim);
}

bool condition_holds(const struct condition *condition, json_object *value)
{
    struct claim claim = claim_of(value);
    return accepts(condition, &claim);
}

json_object *claim_named(json_object *claims, const char *name)
{
    if (name[0] != '/')
        return json_member(claims, name);
    json_object *value = NULL;
    return json_pointer_get(claims, name, &value) == 0 ? value : NULL;
}

static bool rule_holds(const struct trust_policy *policy, const struct rule *rule, json_object *claims,
                       struct claim *known)
{
    for (size_t i = 0; i < rule->condition_count; i++) {
        size_t index = rule->conditions[i].claim;
        if (!known[index].looked_up)
            known[index] = claim_of(claim_named(claims, policy->claim_names.items[index]));
        if (!accepts(&rule->conditions[i], &known[index]))
            return false;
    }
    return true;
}

const struct rule *rules_match(const struct trust_policy *policy, const struct trusted_issuer *issuer,
                               json_object *claims)
{
    struct claim *known = memory_new(policy->claim_names.count, sizeof *known);
    const struct rule *match = NULL;
    for (size_t i = 0; !match && i < policy->rule_count; i++)
        if (policy->rules[i].issuer == issuer && rule_holds(policy, &policy->rules[i], claims, known))
            match = &policy->rules[i];
    memory_free(known);
    return match;
}
