#include "trust/rule_index.h"

#include <stdlib.h>

static uint32_t fixed_start(const struct pattern *pattern)
{
    return pattern->kind == PATTERN_STRING ? pattern->head : 0;
}

/* How much of a value the condition is sure to fix. */
static size_t shortest_head(const struct condition *condition)
{
    size_t shortest = condition->accepts_true || condition->accepts_false ? 0 : SIZE_MAX;
    for (size_t i = 0; i < condition->pattern_count; i++)
        if (fixed_start(&condition->patterns[i]) < shortest)
            shortest = fixed_start(&condition->patterns[i]);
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

struct filing {
    const struct condition *condition;
    const struct trusted_issuer *issuer;
    uint32_t rule;
};

/* Brings together those that belong in one index. */
static int by_issuer_and_claim(const void *first, const void *second)
{
    const struct filing *a = first;
    const struct filing *b = second;
    if (a->issuer != b->issuer)
        return a->issuer < b->issuer ? -1 : 1;
    return (a->condition->claim > b->condition->claim) - (a->condition->claim < b->condition->claim);
}

static void file_rule(struct heads *heads, const struct filing *filing)
{
    const struct condition *condition = filing->condition;
    if (condition->accepts_true || condition->accepts_false) /* every value starts with "", of any type */
        heads->items[heads->count++] = (struct head){ "", 0, filing->rule };
    for (size_t i = 0; i < condition->pattern_count; i++) {
        const struct pattern *pattern = &condition->patterns[i];
        heads->items[heads->count++] = (struct head){ pattern->text, fixed_start(pattern), filing->rule };
    }
}

/* Makes one index of the filings that belong with the first, and returns the one after them. */
static const struct filing *build_index(struct trust_policy *policy, struct claim_index *index,
                                        const struct filing *first, const struct filing *end)
{
    size_t room = 0;
    const struct filing *after = first;
    for (; after < end && by_issuer_and_claim(first, after) == 0; after++)
        room += after->condition->pattern_count +
                (after->condition->accepts_true || after->condition->accepts_false);
    index->claim = first->condition->claim;
    index->heads.items = arena_array(&policy->arena, room, sizeof *index->heads.items);
    for (const struct filing *filing = first; filing < after; filing++)
        file_rule(&index->heads, filing);
    heads_sort(&index->heads);
    return after;
}

void rule_index_build(struct trust_policy *policy)
{
    size_t count = policy->rule_count;
    struct filing *filings = memory_new(count, sizeof *filings);
    for (uint32_t i = 0; i < count; i++)
        filings[i] = (struct filing){ most_telling_condition(&policy->rules[i]), policy->rules[i].issuer, i };
    qsort(filings, count, sizeof *filings, by_issuer_and_claim);

    size_t index_count = 0;
    for (size_t i = 0; i < count; i++)
        index_count += i == 0 || by_issuer_and_claim(&filings[i - 1], &filings[i]) != 0;
    struct claim_index *index = arena_array(&policy->arena, index_count, sizeof *index);
    for (const struct filing *filing = filings; filing < filings + count; index++) {
        struct trusted_issuer *issuer = &policy->issuers[filing->issuer - policy->issuers];
        if (issuer->index_count++ == 0)
            issuer->indexes = index;
        filing = build_index(policy, index, filing, filings + count);
    }
    memory_free(filings);
}
