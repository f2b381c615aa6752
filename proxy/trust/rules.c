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

static bool has_matching_word(const struct pattern *pattern, const char *words)
{
    for (size_t length; *(words += strspn(words, " ")); words += length) {
        length = strcspn(words, " ");
        if (pattern_matches(pattern, words, length))
            return true;
    }
    return false;
}

static bool pattern_accepts(const struct pattern *pattern, const struct claim *claim)
{
    switch (pattern->kind) {
    case PATTERN_STRING:
        return claim->string && pattern_matches(pattern, claim->string, claim->length);
    case PATTERN_WORD:
        return claim->string && has_matching_word(pattern, claim->string);
    case PATTERN_INTEGER:
        return json_object_is_type(claim->value, json_type_int) &&
               same_string(json_object_get_string(claim->value), pattern->text);
    }
    return false;
}

static bool accepts_scalar(const struct condition *condition, const struct claim *claim)
{
    if (!claim->string && json_object_is_type(claim->value, json_type_boolean))
        return json_is_true(claim->value) ? condition->accepts_true : condition->accepts_false;
    for (size_t i = 0; i < condition->pattern_count; i++)
        if (pattern_accepts(&condition->patterns[i], claim))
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

struct token_claims {
    const struct trust_policy *policy;
    json_object *json;
    struct claim *known; /* by their number in the policy */
};

static const struct claim *look_up(const struct token_claims *claims, size_t number)
{
    if (!claims->known[number].looked_up)
        claims->known[number] =
            claim_of(claim_named(claims->json, claims->policy->claim_names.items[number]));
    return &claims->known[number];
}

static bool rule_holds(const struct rule *rule, const struct token_claims *claims)
{
    for (size_t i = 0; i < rule->condition_count; i++)
        if (!accepts(&rule->conditions[i], look_up(claims, rule->conditions[i].claim)))
            return false;
    return true;
}

static void mark_candidates(const struct claim_index *index, const struct token_claims *claims,
                            bool *candidates)
{
    const struct claim *claim = look_up(claims, index->claim);
    heads_mark(&index->heads, claim->string ? claim->string : "", candidates);
    for (size_t i = 0; i < json_array_length(claim->value); i++) {
        const char *element = json_string(json_object_array_get_idx(claim->value, i));
        if (element)
            heads_mark(&index->heads, element, candidates);
    }
}

/* The index only spares us the rules that cannot hold. The others are tried in full, and in order. */
const struct rule *rules_match(const struct trust_policy *policy, const struct trusted_issuer *issuer,
                               json_object *json)
{
    struct token_claims claims = { policy, json,
                                   memory_new(policy->claim_names.count, sizeof *claims.known) };
    bool *candidates = memory_new(policy->rule_count, sizeof *candidates);
    for (size_t i = 0; i < issuer->index_count; i++)
        mark_candidates(&issuer->indexes[i], &claims, candidates);
    const struct rule *match = NULL;
    for (size_t i = 0; !match && i < policy->rule_count; i++)
        if (candidates[i] && policy->rules[i].issuer == issuer && rule_holds(&policy->rules[i], &claims))
            match = &policy->rules[i];
    memory_free(candidates);
    memory_free(claims.known);
    return match;
}
