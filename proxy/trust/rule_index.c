#include "trust/rule_index.h"

/* How much of a value the condition is sure to fix. */
static size_t shortest_head(const struct condition *condition)
{
    size_t shortest = condition->accepts_true || condition->accepts_false ? 0 : SIZE_MAX;
    for (size_t i = 0; i < condition->pattern_count; i++)
        if (condition->patterns[i].head < shortest)
            shortest = condition->patterns[i].head;
    return shortest;
}

/* Any would be correct, since all must hold. */
static const struct condition *most_telling_condition(const struct rule *rule)
{
    const struct condition *best = &rule->conditions[0];
    size_t best_length = 0;
    for (size_t i = 0; i < rule->condition_count; i++) {
        size_t length = shortest_head(&rule->conditions[i]);
        if (length > best_length) {
            best = &rule->conditions[i];
            best_length = length;
        }
    }
    return best;
}

static struct heads *heads_for_claim(struct trusted_issuer *issuer, size_t claim)
{
    for (size_t i = 0; i < issuer->index_count; i++)
        if (issuer->indexes[i].claim == claim)
            return &issuer->indexes[i].heads;
    issuer->indexes = memory_grow(issuer->indexes, issuer->index_count, sizeof *issuer->indexes);
    issuer->indexes[issuer->index_count] = (struct claim_index){ .claim = claim };
    return &issuer->indexes[issuer->index_count++].heads;
}

static void file_rule(struct trusted_issuer *issuer, const struct rule *rule, size_t number)
{
    const struct condition *condition = most_telling_condition(rule);
    struct heads *heads = heads_for_claim(issuer, condition->claim);
    if (condition->accepts_true || condition->accepts_false)
        heads_add(heads, (struct head){ "", 0, number }); /* which every value starts with, of any type */
    for (size_t i = 0; i < condition->pattern_count; i++)
        heads_add(heads, (struct head){ condition->patterns[i].text, condition->patterns[i].head, number });
}

void rule_index_build(struct trust_policy *policy)
{
    for (struct trusted_issuer *issuer = policy->issuers; issuer < policy->issuers + policy->issuer_count;
         issuer++) {
        for (size_t i = 0; i < policy->rule_count; i++)
            if (policy->rules[i].issuer == issuer)
                file_rule(issuer, &policy->rules[i], i);
        for (size_t i = 0; i < issuer->index_count; i++)
            heads_sort(&issuer->indexes[i].heads);
    }
}
