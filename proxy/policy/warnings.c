/* What a valid trust file says that its author cannot have meant. */
#include "jose/claims.h"
#include "policy/overlaps.h"
#include "policy/sections.h"
#include "policy/services.h"
#include "policy/subjects.h"
#include "policy/template.h"
#include "policy/unverified.h"

/* These are for each check, so that many warnings of one kind hide none of another. A search gives up on a
 * file that is too much work; no refusal depends on it. */
enum { MAX_WARNINGS = 10, MAX_STEPS = 1000000 };

struct check {
    struct strings *warnings;
    size_t count;
    size_t steps;
};

PRINTF_LIKE(2) static void warn(struct check *check, const char *format, ...)
{
    struct error warning;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&warning, format, arguments);
    va_end(arguments);
    if (++check->count <= MAX_WARNINGS)
        strings_add(check->warnings, warning.text);
}

/* Deny entries and revocations. Each doubt is NULL for a pattern that can do its work. */

static bool names_issuer(const struct trust_policy *policy, const struct pattern *pattern,
                         const struct trusted_issuer *issuer)
{
    return trust_policy_same_issuer(policy, pattern->text, issuer->source.url) ||
           pattern_matches_string(pattern, issuer->source.url);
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

static const char *doubt_of_revocation(const struct trust_policy *policy, const char *claim,
                                       const struct pattern *pattern)
{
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

static void check_patterns(const struct trust_policy *policy, struct check *check, enum restriction kind)
{
    bool denies = kind == RESTRICTION_DENY;
    for (size_t at = 0; at < (denies ? policy->denial_count : policy->revocation_count); at++) {
        const struct rule *entry = denies ? &policy->denials[at] : &policy->revocations[at];
        for (size_t i = 0; i < entry->condition_count; i++) {
            const struct condition *each = &entry->conditions[i];
            for (size_t j = 0; j < each->pattern_count; j++) {
                const struct pattern *pattern = &each->patterns[j];
                const char *doubt = denies ? doubt_of_denial(policy, entry, each->name, pattern)
                                           : doubt_of_revocation(policy, each->name, pattern);
                if (doubt)
                    warn(check, "%s[%zu].claims.%.80s: \"%.120s\" %s", restriction_key(kind), at, each->name,
                         pattern->text, doubt);
            }
        }
    }
}

static void check_callers_claims(const struct trust_policy *policy, struct check *check)
{
    OWNED_STRINGS added = { 0 };
    OWNED_STRING_INDEX index = { 0 };
    for (size_t i = 0; i < policy->rule_count; i++)
        for (size_t j = 0; j < policy->rules[i].grant.added_count; j++)
            strings_add_new(&added, &index, policy->rules[i].grant.added[j].name);
    for (size_t i = 0; i < policy->revocation_count; i++) {
        for (size_t j = 0; j < policy->revocations[i].condition_count; j++) {
            const char *claim = policy->revocations[i].conditions[j].name;
            OWNED_STRING top = claim_top_name(claim);
            if (claim_is_written(top) || string_index_find(&index, added.items, top) != SIZE_MAX)
                continue;
            warn(check,
                 "revoked[%zu].claims.%.80s: no rule puts this claim in our tokens, so the entry stops new "
                 "tokens for callers who have it, but cannot reach existing ones; revoke those by \"sub\"",
                 i, claim);
            break;
        }
    }
}

static void check_times(const struct trust_policy *policy, struct check *check)
{
    enum { YEAR_2000 = 946684800 };
    for (size_t i = 0; i < policy->revocation_count; i++)
        if (policy->revocations[i].issued_before < YEAR_2000)
            warn(check,
                 "revoked[%zu].issued_before: no token is that old, so this revokes nothing; check the year",
                 i);
}

/* Templates */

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

static void check_overlaps(const struct trust_policy *policy, struct check *check)
{
    for (size_t i = 0; i < policy->shape_count; i++) {
        const struct shape *b = &policy->shapes[i];
        struct prefix_search search = prefix_search(&policy->shape_index, b->names, b->text);
        for (const struct prefix *found; (found = prefix_next(&search)) && ++check->steps < MAX_STEPS;) {
            const struct shape *a = &policy->shapes[found->item];
            if (a == b) /* the rest have the same head, and find this one in their turn */
                break;
            size_t tail = a->tail < b->tail ? a->tail : b->tail;
            check->steps += tail / BYTES_PER_STEP;
            if (!same_string(a->text + a->length - tail, b->text + b->length - tail))
                continue;
            check->steps += a->length + b->length;
            if (both_yield(a, b, a) || both_yield(a, b, b))
                warn(check,
                     "the templates %.80s of rule %.80s and %.80s of rule %.80s can yield the same text, so "
                     "a caller whose value would borrow another's is refused; start each with different text",
                     a->template, a->rule->name, b->template, b->rule->name);
        }
    }
}

/* It may well be meant, as when one rule lets an operator into the namespace that a template gives a team. */
static void check_literals(const struct trust_policy *policy, struct check *check)
{
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
        for (uint32_t names = NAMES_SCOPE; names <= NAMES_AUDIENCE; names++) {
            const struct granted_list *list = list_of(&rule->grant, names);
            for (size_t i = 0; i < list->items.count && check->steps < MAX_STEPS; i++) {
                const char *text = list->items.items[i];
                const struct shape *shape =
                    is_template(list, i) ? NULL : overlaps_find(policy, names, text, "", &check->steps);
                if (shape && shape->rule != rule)
                    warn(check,
                         "the template %.80s of rule %.80s can yield \"%.80s\", which rule %.80s grants; "
                         "unless the caller with that value may have it, rename one",
                         shape->template, shape->rule->name, text, rule->name);
            }
        }
    }
}

static bool may_keep_subject_of(const struct rule *rule, const struct shape *shape, size_t *steps)
{
    for (const struct condition *each = rule->conditions; each < rule->conditions + rule->condition_count;
         each++) {
        *steps += 1 + each->pattern_count;
        if (!same_claim(each->name, rule->issuer->profile.subject_claim))
            continue;
        for (size_t i = 0; i < each->pattern_count; i++) {
            const char *text = each->patterns[i].text;
            size_t fixed = each->patterns[i].prefix_length;
            if (text[fixed] ? memcmp(text, shape->text, fixed < shape->head ? fixed : shape->head) == 0
                            : shape_yields(shape->text, text))
                return true;
        }
        return false;
    }
    return true;
}

static void check_subjects(const struct trust_policy *policy, struct check *check)
{
    for (size_t at = 0; at < policy->shape_count; at++) {
        const struct shape *shape = &policy->shapes[at];
        for (size_t i = 0;
             shape->names >= NAMES_SUBJECT && i < policy->rule_count && ++check->steps < MAX_STEPS; i++) {
            const struct rule *rule = &policy->rules[i];
            if (rule->grant.subject || rule->issuer != shape->rule->issuer ||
                !may_keep_subject_of(rule, shape, &check->steps))
                continue;
            warn(check,
                 "the subject template %.80s of rule %.80s can yield the sub of a caller of rule %.80s, %s; "
                 "start it with text that no sub has",
                 shape->template, shape->rule->name, rule->name,
                 shape->length > 1 ? "who is then refused" : "and both then have one name");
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
        for (size_t j = 0;
             !covered && j < wide->pattern_count && (*steps += 1 + length / BYTES_PER_STEP) < MAX_STEPS; j++)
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

static void check_hidden_rules(const struct trust_policy *policy, struct check *check)
{
    for (size_t at = 0; at < policy->rule_count && check->steps < MAX_STEPS; at++) {
        const struct rule *rule = &policy->rules[at];
        if (unverified_may_accept(rule)) /* it takes tokens that a wider rule passes over */
            continue;
        size_t first = at;
        for (const struct condition *each = rule->conditions; each < rule->conditions + rule->condition_count;
             each++) {
            struct prefix_search search = prefix_search(&policy->rule_index, each->claim,
                                                        each->pattern_count ? each->patterns->text : "");
            for (const struct prefix *found; (found = prefix_next(&search));)
                if (found->item < first && ++check->steps < MAX_STEPS &&
                    hides(&policy->rules[found->item], rule, &check->steps))
                    first = found->item;
        }
        if (first < at)
            warn(check,
                 "rules[%zu]: rule %.80s can never match, since the earlier rule %.80s takes all its "
                 "callers; put it first, or give the earlier one \"continue\"",
                 at, rule->name, policy->rules[first].name);
    }
}

static void check_cluster(const struct trust_policy *policy, struct check *check)
{
    const struct trusted_issuer *twin = trust_policy_find_issuer(policy, IN_CLUSTER);
    if (twin && policy->cluster_names.count > 0)
        warn(check, "issuers[%td]: " IN_CLUSTER " is listed by its URL too, %s; keep one entry",
             twin - policy->issuers,
             twin == policy->cluster ? "with an audience that this entry lacks, so the rules for " IN_CLUSTER
                                       " grant nothing"
                                     : "so that entry's keys, audiences and prefix serve the rules for both");
}

/* Ends one check, and makes ready for the next. */
static void sum_up(struct check *check, const char *about)
{
    if (check->count > MAX_WARNINGS)
        strings_take(check->warnings,
                     string_format("and %zu more about %s", check->count - MAX_WARNINGS, about));
    check->count = check->steps = 0;
}

static void check_services(const struct trust_policy *policy, struct check *check)
{
    bool lets_any_in = false;
    for (size_t i = 0; i < policy->issuer_count; i++)
        lets_any_in |= policy->issuers[i].for_services != NULL;
    for (size_t i = 0; i < policy->service_count; i++) {
        const struct service_policy *service = policy->services[i];
        size_t subjects = service->guards.count;
        size_t accounts = 0;
        for (size_t j = 0; j < service->entry_count; j++) {
            subjects += service->entries[j].subjects.count;
            accounts += service->entries[j].accounts.count;
        }
        if (subjects > 0 && !lets_any_in)
            warn(check,
                 "services: %s: its subjects and guards match nobody until an issuer has \"for_services\"",
                 service->name);
        if (accounts > 0 && !trust_policy_find_named(policy, IN_CLUSTER))
            warn(check,
                 "services: %s: its serviceAccounts match nobody without the issuer " IN_CLUSTER
                 "; list that, or use \"subjects\"",
                 service->name);
    }
    for (size_t i = 0; policy->has_services && i < policy->rule_count; i++) {
        const struct strings *audiences = &policy->rules[i].grant.audiences.items;
        for (size_t j = 0; j < audiences->count; j++)
            if (starts_with(audiences->items[j], SERVICE_SCHEME))
                warn(check,
                     "rules[%zu].audiences: \"%.140s\" can be asked only of \"services\", and no guard "
                     "accepts a rule's token; name the caller there",
                     i, audiences->items[j]);
    }
}

void find_warnings(const struct trust_policy *policy, struct strings *warnings)
{
    struct check check = { .warnings = warnings };
    check_cluster(policy, &check);
    sum_up(&check, IN_CLUSTER);
    check_services(policy, &check);
    sum_up(&check, "services");
    check_times(policy, &check);
    sum_up(&check, "times before any token");
    check_hidden_rules(policy, &check);
    sum_up(&check, "rules that never match");
    check_callers_claims(policy, &check);
    sum_up(&check, "revocations that cannot reach existing tokens");
    check_patterns(policy, &check, RESTRICTION_REVOKED);
    sum_up(&check, "revoked");
    check_patterns(policy, &check, RESTRICTION_DENY);
    sum_up(&check, "deny");
    check_overlaps(policy, &check);
    sum_up(&check, "templates that overlap");
    check_subjects(policy, &check);
    sum_up(&check, "subject templates");
    check_literals(policy, &check);
    sum_up(&check, "templates that can yield what a rule spells out");
}
