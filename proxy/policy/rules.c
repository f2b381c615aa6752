#include "policy/rules.h"

#include "jose/claims.h"
#include "policy/subjects.h"
#include "policy/unverified.h"

/* What else a revocation's pattern may match, besides the claim's value. */
enum reach {
    REACH_VALUE,
    REACH_WORDS,
    REACH_SUBJECT, /* and its actor */
    REACH_ACTOR,
    REACH_OWN_ISSUER,
};

/* A claim's value, taken out of json-c once for all the rules that look at it. */
struct claim {
    bool looked_up;
    bool present; /* though its value may be null */
    bool hidden;
    bool is_callers; /* the caller's token answers for it */
    json_object *value;
    const char *string; /* NULL unless it is one */
    size_t length;
    size_t parts; /* its elements and their words */
    enum reach reach;
    const struct subject_names *names;
    const char *other; /* a second value that counts as well, or NULL */
};

static struct claim claim_of(json_object *value)
{
    const char *string = json_string(value);
    return (struct claim){ .looked_up = true,
                           .present = true,
                           .value = value,
                           .string = string,
                           .length = string ? strlen(string) : 0 };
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

static bool reaches_further(const struct pattern *pattern, const struct claim *claim)
{
    if (claim->other && pattern_matches_string(pattern, claim->other))
        return true;
    if (claim->reach == REACH_WORDS)
        return has_matching_word(pattern, claim->string);
    if (claim->reach == REACH_OWN_ISSUER)
        return pattern_names_own_issuer(pattern, claim->names);
    return claim->reach != REACH_VALUE &&
           (pattern_names_actor(pattern, claim->names) ||
            (claim->reach == REACH_SUBJECT && pattern_names_subject(pattern, claim->names)));
}

static bool pattern_accepts(const struct pattern *pattern, const struct claim *claim)
{
    if (pattern->kind == PATTERN_INTEGER)
        return json_object_is_type(claim->value, json_type_int) &&
               same_string(json_object_get_string(claim->value), pattern->text);
    if (!claim->string)
        return false;
    return reaches_further(pattern, claim) ||
           (pattern->kind == PATTERN_WORD ? has_matching_word(pattern, claim->string)
                                          : pattern_matches(pattern, claim->string, claim->length));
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

static bool cannot_compare(const struct condition *condition, const struct claim *claim)
{
    if (json_object_is_type(claim->value, json_type_boolean))
        return !condition->accepts_true && !condition->accepts_false;
    bool integer = !claim->string && json_object_is_type(claim->value, json_type_int);
    for (size_t i = 0; i < condition->pattern_count; i++)
        if (condition->patterns[i].kind == PATTERN_INTEGER ? integer : claim->string != NULL)
            return false;
    return true;
}

static bool denies_scalar(const struct condition *condition, const struct claim *claim)
{
    return claim->present && (accepts_scalar(condition, claim) || cannot_compare(condition, claim));
}

typedef bool scalar_test(const struct condition *condition, const struct claim *claim);

/* For the claim, or for any element if it is an array. */
static bool holds(scalar_test *test, const struct condition *condition, const struct claim *claim)
{
    if (claim->string || !json_object_is_type(claim->value, json_type_array))
        return test(condition, claim);
    for (size_t i = 0; i < json_array_length(claim->value); i++) {
        struct claim element = claim_of(json_object_array_get_idx(claim->value, i));
        if (test(condition, &element))
            return true;
    }
    return false;
}

bool condition_holds(const struct condition *condition, json_object *value)
{
    struct claim claim = claim_of(value);
    return holds(accepts_scalar, condition, &claim);
}

static size_t count_words(json_object *value)
{
    size_t count = 1;
    for (const char *at = json_string(value); at && *at; at++)
        count += *at == ' ';
    return count;
}

static struct claim find_claim(json_object *claims, const char *name)
{
    json_object *value;
    bool present = claim_find(claims, name, &value);
    struct claim claim = claim_of(present ? value : NULL);
    claim.present = present;
    claim.hidden = claim_is_hidden(claims, name);
    claim.parts = count_words(claim.value);
    for (size_t i = 0; i < json_array_length(claim.value); i++)
        claim.parts += count_words(json_object_array_get_idx(claim.value, i));
    return claim;
}

static struct claim find_revocable_claim(const struct matcher *matcher, const char *name)
{
    json_object *callers = matcher->callers_claims;
    struct claim claim = find_claim(matcher->json, name);
    OWNED_STRING top = claim_top_name(name);
    bool is_ours = claim.present || claim.hidden || (claim_is_written(top) && json_has(matcher->json, top));
    if (callers && !is_ours) {
        claim = find_claim(callers, name);
        claim.is_callers = true;
    } else if (same_claim(name, "sub") || same_claim(name, "client_id")) {
        claim.reach = REACH_SUBJECT;
    } else if (same_string(name, "/act/sub")) {
        claim.reach = REACH_ACTOR;
    }
    claim.names = matcher->names;
    if (same_claim(name, "scope") || same_claim(name, "scp")) {
        claim.reach = REACH_WORDS;
    } else if (same_claim(name, "iss")) {
        claim.reach = REACH_OWN_ISSUER;
        claim.other = json_string_member(matcher->json, "idp");
    } else if (callers && (same_claim(name, "jti") || same_claim(name, "client_id"))) {
        claim.other = json_string(claim_named(callers, name));
        claim.is_callers |= claim.other != NULL;
    } else if (same_claim(name, "sub") && matcher->names->issuer &&
               matcher->names->issuer->profile.subject_claim) {
        claim.other = json_string_member(callers, "sub"); /* which no token of ours will carry */
    }
    return claim;
}

static const struct claim *look_up(const struct matcher *matcher, size_t number)
{
    struct claim *claim = &matcher->known[number];
    const char *name = matcher->policy->claim_names.items[number];
    if (!claim->looked_up)
        *claim = matcher->names ? find_revocable_claim(matcher, name) : find_claim(matcher->json, name);
    return claim;
}

static bool all_hold(scalar_test *test, const struct rule *rule, struct matcher *matcher)
{
    for (size_t i = 0; i < rule->condition_count; i++) {
        const struct condition *each = &rule->conditions[i];
        const struct claim *claim = look_up(matcher, each->claim);
        matcher->steps += claim->parts * (each->pattern_count ? each->pattern_count : 1);
        if (!(claim->hidden && test == denies_scalar) && !holds(test, each, claim))
            return false;
    }
    return true;
}

/* The index files each rule under what one of its claims must start with, so that a token meets few rules in
 * full. */

static uint32_t fixed_length(const struct pattern *pattern)
{
    return pattern->kind == PATTERN_STRING ? pattern->prefix_length : 0;
}

/* The one that is sure to fix most of its value. Any would be correct, since all must hold. */
static struct condition *most_telling_condition(const struct rule *rule)
{
    struct condition *best = rule->conditions;
    uint32_t best_length = 0;
    for (struct condition *each = best; each < rule->conditions + rule->condition_count; each++) {
        uint32_t shortest = each->accepts_true || each->accepts_false ? 0 : UINT32_MAX;
        for (size_t i = 0; i < each->pattern_count; i++)
            if (fixed_length(&each->patterns[i]) < shortest)
                shortest = fixed_length(&each->patterns[i]);
        if (shortest > best_length) {
            best = each;
            best_length = shortest;
        }
    }
    return best;
}

static void number_claim(struct trust_policy *policy, struct string_index *seen, struct condition *condition)
{
    struct strings *names = &policy->claim_names;
    size_t number = string_index_find(seen, names->items, condition->name);
    if (number == SIZE_MAX) {
        strings_take(names, condition->name); /* only lent */
        number = string_index_add(seen, names->items, names->count - 1);
    }
    condition->claim = (uint32_t)number;
}

static void number_claims(struct trust_policy *policy, struct string_index *seen, struct rule *entries,
                          size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t j = 0; j < entries[i].condition_count; j++)
            number_claim(policy, seen, &entries[i].conditions[j]);
}

void rules_prepare(struct trust_policy *policy)
{
    OWNED_STRING_INDEX seen = { 0 };
    for (size_t i = 0; i < policy->rule_count; i++) {
        struct condition *condition = most_telling_condition(&policy->rules[i]);
        number_claim(policy, &seen, condition);
        if (condition->accepts_true || condition->accepts_false) /* a value of any type starts with "" */
            prefix_index_add(&policy->rule_index, (struct prefix){ "", 0, condition->claim, i });
        for (const struct pattern *each = condition->patterns;
             each < condition->patterns + condition->pattern_count; each++)
            prefix_index_add(&policy->rule_index,
                             (struct prefix){ each->text, fixed_length(each), condition->claim, i });
    }
    prefix_index_sort(&policy->rule_index);
    policy->indexed_claims = policy->claim_names.count;
    number_claims(policy, &seen, policy->rules, policy->rule_count);
    number_claims(policy, &seen, policy->denials, policy->denial_count);
    number_claims(policy, &seen, policy->revocations, policy->revocation_count);
}

static void mark_candidates(struct matcher *matcher, uint32_t claim, const char *value)
{
    struct prefix_search search = prefix_search(&matcher->policy->rule_index, claim, value);
    for (const struct prefix *found; (found = prefix_next(&search));)
        matcher->candidates[found->item] = true;
}

struct matcher matcher_new(const struct trust_policy *policy, const struct trusted_issuer *issuer,
                           json_object *claims)
{
    struct matcher matcher = { .policy = policy,
                               .issuer = issuer,
                               .json = claims,
                               .known = memory_new(policy->claim_names.count, sizeof *matcher.known),
                               .candidates = memory_new(policy->rule_count, sizeof *matcher.candidates) };
    for (uint32_t number = 0; number < policy->indexed_claims; number++) {
        const struct claim *claim = look_up(&matcher, number);
        mark_candidates(&matcher, number, claim->string ? claim->string : "");
        for (size_t i = 0; i < json_array_length(claim->value); i++) {
            const char *element = json_string(json_object_array_get_idx(claim->value, i));
            if (element)
                mark_candidates(&matcher, number, element);
        }
    }
    return matcher;
}

void matcher_free(struct matcher *matcher)
{
    memory_free(matcher->candidates);
    memory_free(matcher->known);
    *matcher = (struct matcher){ 0 };
}

const struct rule *matcher_denial(struct matcher *matcher)
{
    const struct trust_policy *policy = matcher->policy;
    for (size_t i = 0; i < policy->denial_count; i++) {
        const struct rule *entry = &policy->denials[i];
        if ((!entry->issuer || entry->issuer == matcher->issuer ||
             (policy->cluster &&
              trust_policy_same_issuer(policy, entry->issuer->source.url, matcher->issuer->source.url))) &&
            (all_hold(denies_scalar, entry, matcher) || matcher->steps > DECISION_MAX_STEPS))
            return entry;
    }
    return NULL;
}

/* The index only spares us the rules that cannot hold. The others are tried in full, and in order. */
const struct rule *matcher_next_rule(struct matcher *matcher)
{
    struct error error;
    for (size_t i = matcher->next; i < matcher->policy->rule_count; i++) {
        const struct rule *rule = &matcher->policy->rules[i];
        if (matcher->candidates[i] && rule->issuer == matcher->issuer &&
            all_hold(accepts_scalar, rule, matcher) &&
            unverified_check_conditions(rule, matcher->json, &error)) {
            matcher->next = i + 1;
            return rule;
        }
    }
    return NULL;
}

static int64_t issue_time(json_object *claims)
{
    int64_t issued_at = 0;
    return json_seconds(json_member(claims, "iat"), &issued_at) ? issued_at : INT64_MIN;
}

static bool asks_the_caller(const struct rule *entry, const struct matcher *matcher)
{
    for (size_t i = 0; i < entry->condition_count; i++)
        if (look_up(matcher, entry->conditions[i].claim)->is_callers)
            return true;
    return false;
}

const struct rule *rules_find_revocation(const struct trust_policy *policy, json_object *claims,
                                         json_object *callers_claims, size_t *steps)
{
    if (!policy || policy->revocation_count == 0)
        return NULL;
    CLEANUP(subject_names_free) struct subject_names names = subject_names_of(policy, claims);
    OWNED_MATCHER matcher = { .policy = policy,
                              .json = claims,
                              .names = &names,
                              .callers_claims = callers_claims,
                              .known = memory_new(policy->claim_names.count, sizeof *matcher.known) };
    int64_t issued_at = issue_time(claims);
    int64_t callers_issued_at = callers_claims ? issue_time(callers_claims) : INT64_MAX;
    const struct rule *found = NULL;
    for (size_t i = 0; !found && i < policy->revocation_count; i++) {
        const struct rule *entry = &policy->revocations[i];
        if (policy->judges_a_guard && entry->condition_count == 0)
            continue;
        /* An entry on a caller's claim is about the caller's token, and so is its time. */
        bool in_time = issued_at < entry->issued_before ||
                       (callers_issued_at < entry->issued_before && asks_the_caller(entry, &matcher));
        if (in_time && (all_hold(denies_scalar, entry, &matcher) || matcher.steps > DECISION_MAX_STEPS))
            found = entry;
    }
    *steps += matcher.steps;
    return found;
}
