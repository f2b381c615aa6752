/* What a valid trust file says that its author cannot have meant. */
#include <stdlib.h>

#include "base/utf8.h"
#include "jose/claims.h"
#include "policy/overlaps.h"
#include "policy/rules.h"
#include "policy/subjects.h"
#include "policy/template.h"
#include "policy/trust_sections.h"
#include "policy/unverified.h"

enum { MAX_OF_A_KIND = 10, MAX_STEPS = 1000000 }; /* the latter for each search for overlaps */

/* Each kind has its own limit, so that many of one hide none of another. */
struct kind {
    struct strings *warnings;
    const char *what;
    size_t count;
};

static void warn(struct kind *kind, char *warning)
{
    utf8_make_inert(warning);
    if (++kind->count <= MAX_OF_A_KIND)
        strings_add(kind->warnings, warning);
    memory_free(warning);
}

static void sum_up(const struct kind *kind)
{
    if (kind->count > MAX_OF_A_KIND)
        strings_take(kind->warnings,
                     string_format("and %zu more about %s", kind->count - MAX_OF_A_KIND, kind->what));
}

#define KIND CLEANUP(sum_up) struct kind

/* Deny entries and revocations. Each doubt is NULL for a pattern that can do its work. */

static bool names_issuer(const struct trust_policy *policy, const struct pattern *pattern,
                         const struct trusted_issuer *issuer)
{
    return trust_policy_same_issuer(policy, pattern->text, issuer->source.url) ||
           pattern_matches(pattern, issuer->source.url, strlen(issuer->source.url));
}

static bool names_any_issuer(const struct trust_policy *policy, const struct pattern *pattern)
{
    for (size_t i = 0; i < policy->issuer_count; i++)
        if (names_issuer(policy, pattern, &policy->issuers[i]))
            return true;
    return false;
}

#define NO_SUCH_ISSUER "is not the url of any entry in \"issuers\" as it is written there"

static const char *doubt_of_denial(const struct trust_policy *policy, const struct rule *entry,
                                   const char *claim, const struct pattern *pattern)
{
    if (same_claim(claim, "iss") && entry->issuer)
        return names_issuer(policy, pattern, entry->issuer)
                   ? NULL
                   : "is not the entry's issuer, so it denies nobody";
    if (same_claim(claim, "iss"))
        return names_any_issuer(policy, pattern) ? NULL : NO_SUCH_ISSUER ", so it may deny nobody";
    if (same_claim(claim, "sub") && subject_prefix_owner(policy, pattern->text))
        return "starts with a subject_prefix, but a deny entry sees the caller's own token, which has none; "
               "leave the prefix out, and name the \"issuer\"";
    return NULL;
}

static bool all_have_prefixes(const struct trust_policy *policy)
{
    for (size_t i = 0; i < policy->issuer_count; i++)
        if (!policy->issuers[i].subject_prefix)
            return false;
    return policy->issuer_count > 0;
}

static const char *doubt_of_revocation(const struct trust_policy *policy, const struct rule *entry,
                                       const char *claim, const struct pattern *pattern)
{
    (void)entry;
    if (same_claim(claim, "idp") || same_string(claim, "/act/iss"))
        return names_any_issuer(policy, pattern) ? NULL : NO_SUCH_ISSUER ", so it may stop no new token";
    if (same_claim(claim, "iss") && !names_any_issuer(policy, pattern))
        return NO_SUCH_ISSUER ", so it matches every token if it is TOKEN_ISSUER, and else perhaps none";
    if ((same_claim(claim, "scope") || same_claim(claim, "scopes")) && strchr(pattern->text, ' '))
        return "is not one scope; list the scopes, to revoke the tokens that have any of them";
    if (same_claim(claim, "sub") && pattern->prefix_length > 0 && all_have_prefixes(policy) &&
        !subject_prefix_owner(policy, pattern->text) && !subject_is_literal(policy, pattern->text))
        return "starts with no issuer's subject_prefix, so whose caller it names is a guess; unless it is "
               "TOKEN_SUBJECT, write it as the audit line's \"caller\"";
    return NULL;
}

typedef const char *doubt_of(const struct trust_policy *policy, const struct rule *entry, const char *claim,
                             const struct pattern *pattern);

static void warn_of_patterns(const struct trust_policy *policy, const struct rule *entries, size_t count,
                             const char *section, doubt_of *judge, struct strings *warnings)
{
    KIND kind = { warnings, section, 0 };
    for (const struct rule *entry = entries; entry < entries + count; entry++) {
        for (size_t i = 0; i < entry->condition_count; i++) {
            const struct condition *condition = &entry->conditions[i];
            const char *claim = policy->claim_names.items[condition->claim];
            for (size_t j = 0; j < condition->pattern_count; j++) {
                const char *doubt = judge(policy, entry, claim, &condition->patterns[j]);
                if (doubt)
                    warn(&kind, string_format("%s[%td].claims.%.80s: \"%.120s\" %s", section, entry - entries,
                                              claim, condition->patterns[j].text, doubt));
            }
        }
    }
}

static void warn_of_callers_claims(const struct trust_policy *policy, struct strings *warnings)
{
    OWNED_STRINGS added = { 0 };
    OWNED_STRING_INDEX index = { 0 };
    for (size_t i = 0; policy->revocation_count > 0 && i < policy->rule_count; i++) {
        for (size_t j = 0; j < policy->rules[i].grant.added_count; j++) {
            strings_add(&added, policy->rules[i].grant.added[j].name);
            string_index_add(&index, added.items, added.count - 1);
        }
    }
    KIND kind = { warnings, "revocations that cannot reach existing tokens", 0 };
    for (size_t i = 0; i < policy->revocation_count; i++) {
        const struct rule *entry = &policy->revocations[i];
        for (size_t j = 0; j < entry->condition_count; j++) {
            const char *claim = policy->claim_names.items[entry->conditions[j].claim];
            OWNED_STRING top = claim_top_name(claim);
            if (claim_is_written(top) || string_index_find(&index, added.items, top) != SIZE_MAX)
                continue;
            warn(&kind, string_format("revoked[%zu].claims.%.80s: no rule puts this claim in our tokens, so "
                                      "the entry stops new tokens for callers who have it, but cannot reach "
                                      "existing ones; revoke those by \"sub\"",
                                      i, claim));
            break;
        }
    }
}

static void warn_of_early_times(const struct trust_policy *policy, struct strings *warnings)
{
    enum { YEAR_2000 = 946684800 };
    KIND kind = { warnings, "times before any token", 0 };
    for (size_t i = 0; i < policy->revocation_count; i++)
        if (policy->revocations[i].issued_before < YEAR_2000)
            warn(&kind, string_format("revoked[%zu].issued_before: no token is that old, so this revokes "
                                      "nothing; check the year",
                                      i));
}

/* Templates. The refusals do not depend on these searches, which give up on a file that is too much work. */

static int by_names_and_head(const void *first, const void *second)
{
    const struct shape *a = first;
    const struct shape *b = second;
    if (a->names != b->names)
        return a->names < b->names ? -1 : 1;
    int order = memcmp(a->text, b->text, a->head < b->head ? a->head : b->head);
    order = order ? order : (a->head > b->head) - (a->head < b->head);
    return order ? order : strcmp(a->text, b->text);
}

/* Tries the longer head, which is b's, and the longer tail around what is between the ends of `middle`. */
static bool both_yield(const struct shape *a, const struct shape *b, const struct shape *middle)
{
    const struct shape *last = a->tail > b->tail ? a : b;
    OWNED_TEXT text = { 0 };
    text_add_bytes(&text, b->text, b->head);
    text_add_bytes(&text, middle->text + middle->head, middle->length - middle->head - middle->tail);
    text_add(&text, last->text + last->length - last->tail);
    return shape_yields(a->text, text.data) && shape_yields(b->text, text.data);
}

static void warn_of_overlaps(const struct trust_policy *policy, struct strings *warnings)
{
    KIND kind = { warnings, "templates that overlap", 0 };
    struct shape *shapes = memory_new(policy->shape_count, sizeof *shapes);
    struct shape *end = mempcpy(shapes, policy->shapes, policy->shape_count * sizeof *shapes);
    qsort(shapes, policy->shape_count, sizeof *shapes, by_names_and_head);
    size_t steps = 0;
    for (const struct shape *a = shapes; a < end; a++) {
        for (const struct shape *b = a + 1; b < end && ++steps < MAX_STEPS; b++) {
            if (b->names != a->names || b->head < a->head || memcmp(a->text, b->text, a->head) != 0)
                break;
            size_t tail = a->tail < b->tail ? a->tail : b->tail;
            steps += tail / 64;
            if (memcmp(a->text + a->length - tail, b->text + b->length - tail, tail) != 0)
                continue;
            steps += a->length + b->length;
            if (both_yield(a, b, a) || both_yield(a, b, b))
                warn(&kind, string_format("the templates %.80s of rule %.80s and %.80s of rule %.80s can "
                                          "yield the same text, so a caller whose value would borrow "
                                          "another's is refused; start each with different text",
                                          a->template, a->rule->name, b->template, b->rule->name));
        }
    }
    memory_free(shapes);
}

/* It may well be meant, as when one rule lets an operator into the namespace that a template gives a team. */
static void warn_of_literals(const struct trust_policy *policy, const struct rule *rule, uint32_t names,
                             const struct granted_list *list, size_t *steps, struct kind *kind)
{
    for (size_t i = 0; i < list->items.count && *steps < MAX_STEPS; i++) {
        const char *literal = list->items.items[i];
        const struct shape *shape = list->is_template && list->is_template[i]
                                        ? NULL
                                        : overlaps_find(policy, names, literal, 0, NULL, steps);
        if (shape && shape->rule != rule)
            warn(kind, string_format("the template %.80s of rule %.80s can yield \"%.80s\", which rule %.80s "
                                     "grants; unless the caller with that value may have it, rename one",
                                     shape->template, shape->rule->name, literal, rule->name));
    }
}

static bool may_keep_subject_of(const struct trust_policy *policy, const struct rule *rule,
                                const struct shape *shape)
{
    const char *subject_claim = rule->issuer->profile.subject_claim;
    for (size_t i = 0; i < rule->condition_count; i++) {
        const struct condition *condition = &rule->conditions[i];
        if (!same_claim(policy->claim_names.items[condition->claim], subject_claim ? subject_claim : "sub"))
            continue;
        for (size_t j = 0; j < condition->pattern_count; j++) {
            const struct pattern *pattern = &condition->patterns[j];
            size_t fixed = pattern->prefix_length;
            if (pattern->text[fixed]
                    ? memcmp(pattern->text, shape->text, fixed < shape->head ? fixed : shape->head) == 0
                    : shape_yields(shape->text, pattern->text))
                return true;
        }
        return false;
    }
    return true;
}

static size_t pattern_count(const struct rule *rule)
{
    size_t count = rule->condition_count;
    for (size_t i = 0; i < rule->condition_count; i++)
        count += rule->conditions[i].pattern_count;
    return count;
}

static void warn_of_plain_subjects(const struct trust_policy *policy, struct strings *warnings)
{
    KIND kind = { warnings, "subject templates", 0 };
    size_t steps = 0;
    for (const struct shape *shape = policy->shapes; shape < policy->shapes + policy->shape_count; shape++) {
        for (size_t i = 0; shape->names >= NAMES_SUBJECT && i < policy->rule_count && steps < MAX_STEPS;
             i++) {
            const struct rule *rule = &policy->rules[i];
            steps += pattern_count(rule);
            if (rule->grant.subject || rule->issuer != shape->rule->issuer ||
                !may_keep_subject_of(policy, rule, shape))
                continue;
            warn(&kind,
                 string_format("the subject template %.80s of rule %.80s can yield the sub of a caller of "
                               "rule %.80s, %s; start it with text that no sub has",
                               shape->template, shape->rule->name, rule->name,
                               shape->length > 1 ? "who is then refused" : "and both then have one name"));
            break;
        }
    }
}

/* Rules that an earlier one hides. Only a '*' matches a '*', so a pattern that matches another's text matches
 * all that the other does. */

static bool accepts_all_of(const struct condition *wide, const struct condition *narrow, size_t *steps)
{
    if (wide->claim != narrow->claim || narrow->accepts_true > wide->accepts_true ||
        narrow->accepts_false > wide->accepts_false)
        return false;
    for (size_t i = 0; i < narrow->pattern_count; i++) {
        const struct pattern *each = &narrow->patterns[i];
        size_t length = strlen(each->text);
        bool covered = false;
        for (size_t j = 0; !covered && j < wide->pattern_count && (*steps += 1 + length / 64) < MAX_STEPS;
             j++)
            covered = wide->patterns[j].kind == each->kind &&
                      pattern_matches(&wide->patterns[j], each->text, length);
        if (!covered)
            return false;
    }
    return true;
}

static bool hides(const struct rule *first, const struct rule *later, size_t *steps)
{
    bool holds = first->issuer == later->issuer && !first->grant.continues;
    for (size_t i = 0; holds && i < first->condition_count; i++) {
        holds = false;
        for (size_t j = 0; !holds && j < later->condition_count && ++*steps < MAX_STEPS; j++)
            holds = accepts_all_of(&first->conditions[i], &later->conditions[j], steps);
    }
    return holds;
}

static void warn_of_hidden_rules(const struct trust_policy *policy, struct strings *warnings)
{
    KIND kind = { warnings, "rules that never match", 0 };
    bool *marks = memory_new(policy->rule_count, sizeof *marks);
    size_t steps = 0;
    for (size_t at = 0; at < policy->rule_count && steps < MAX_STEPS; at++) {
        const struct rule *rule = &policy->rules[at];
        if (unverified_may_accept(policy, rule)) /* it takes tokens that a wider rule passes over */
            continue;
        memset(marks, 0, at);
        for (size_t i = 0; i < rule->condition_count; i++) {
            const struct condition *each = &rule->conditions[i];
            rules_mark_candidates(policy, each->claim, each->pattern_count ? each->patterns->text : "",
                                  marks);
        }
        const bool *mark = memchr(marks, true, at);
        while (mark && ++steps < MAX_STEPS && !hides(&policy->rules[mark - marks], rule, &steps))
            mark = memchr(mark + 1, true, (size_t)(marks + at - mark - 1));
        if (mark && steps < MAX_STEPS)
            warn(&kind,
                 string_format(
                     "rules[%zu]: rule %.80s can never match, since the earlier rule %.80s takes all its "
                     "callers; put it first, or give the earlier one \"continue\"",
                     at, rule->name, policy->rules[mark - marks].name));
    }
    memory_free(marks);
}

void trust_find_warnings(const struct trust_policy *policy, struct strings *warnings)
{
    const struct trusted_issuer *twin = trust_policy_find_issuer(policy, IN_CLUSTER);
    if (twin && policy->cluster_names.count > 0)
        strings_take(
            warnings,
            string_format("issuers[%td]: " IN_CLUSTER " is listed by its URL too, %s; keep one entry",
                          twin - policy->issuers,
                          twin == policy->cluster
                              ? "with an audience that this entry lacks, so the rules for " IN_CLUSTER
                                " grant nothing"
                              : "so that entry's keys, audiences and prefix serve the rules for both"));
    warn_of_early_times(policy, warnings);
    warn_of_hidden_rules(policy, warnings);
    warn_of_callers_claims(policy, warnings);
    warn_of_patterns(policy, policy->revocations, policy->revocation_count, "revoked", doubt_of_revocation,
                     warnings);
    warn_of_patterns(policy, policy->denials, policy->denial_count, "deny", doubt_of_denial, warnings);
    if (policy->shape_count == 0)
        return;
    warn_of_overlaps(policy, warnings);
    warn_of_plain_subjects(policy, warnings);
    KIND kind = { warnings, "templates that can yield what a rule spells out", 0 };
    size_t steps = 0;
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
        warn_of_literals(policy, rule, NAMES_SCOPE, &rule->grant.scopes, &steps, &kind);
        warn_of_literals(policy, rule, NAMES_AUDIENCE, &rule->grant.audiences, &steps, &kind);
    }
}
