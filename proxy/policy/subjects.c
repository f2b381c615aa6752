#include "policy/subjects.h"

#include <ctype.h>
#include <stdlib.h>

#include "jose/claims.h"
#include "net/url.h"

#define PREFIX_ENDS ":/|#"

void subjects_prepare(struct trust_policy *policy)
{
    struct strings *subjects = &policy->literal_subjects;
    subjects->items = arena_array(&policy->arena, policy->rule_count, sizeof *subjects->items);
    for (const struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++)
        if (rule->grant.subject && !rule->grant.subject_is_template)
            subjects->items[subjects->count++] = rule->grant.subject;
    qsort(subjects->items, subjects->count, sizeof *subjects->items, name_order);
}

bool subject_is_literal(const struct trust_policy *policy, const char *subject)
{
    const struct strings *subjects = &policy->literal_subjects;
    return subjects->count > 0 &&
           bsearch(&subject, subjects->items, subjects->count, sizeof subject, name_order);
}

const struct trusted_issuer *subject_prefix_owner(const struct trust_policy *policy, const char *subject)
{
    for (size_t i = 0; i < policy->issuer_count; i++)
        if (policy->issuers[i].subject_prefix && starts_with(subject, policy->issuers[i].subject_prefix))
            return &policy->issuers[i];
    return NULL;
}

struct subject_names subject_names_of(const struct trust_policy *policy, json_object *claims)
{
    const char *idp = json_string_member(claims, "idp");
    json_object *act = json_member(claims, "act");
    if (idp && !same_string(json_string_member(act, "iss"), idp))
        act = NULL; /* the claims of an ancestor keep that of its descendant */
    const struct trusted_issuer *issuer = trust_policy_find_named(policy, idp);
    struct subject_names names = { .policy = policy,
                                   .issuer = issuer,
                                   .prefix = issuer && issuer->subject_prefix ? issuer->subject_prefix : "",
                                   .actor = json_string_member(act, "sub"),
                                   .issuer_is_us = same_string(idp, json_string_member(claims, "iss")) };
    const char *iss = json_string_member(claims, "iss");
    const char *path = iss && json_has(claims, CALLER_CLAIM) ? strrchr(iss, '/') : NULL;
    if (same_string(path, SERVICES_PATH)) {
        names.own_issuer = string_format("%.*s", (int)(path - iss), iss);
        OWNED_STRING of_idp = idp ? url_join(idp, SERVICES_PATH) : NULL;
        names.issuer_is_us = same_string(of_idp, iss);
    }
    names.prefixed_actor = names.actor ? string_join(names.prefix, names.actor) : NULL;
    const char *subject = json_string_member(claims, "sub");
    if (idp && subject && !subject_is_literal(policy, subject)) {
        bool is_current = *names.prefix && starts_with(subject, names.prefix);
        names.name = subject + (is_current ? strlen(names.prefix) : 0);
        names.name_may_have_prefix = !is_current;
    }
    return names;
}

void subject_names_free(struct subject_names *names)
{
    string_release(&names->prefixed_actor);
    string_release(&names->own_issuer);
}

bool pattern_names_own_issuer(const struct pattern *pattern, const struct subject_names *names)
{
    OWNED_STRING with_slash = names->own_issuer ? string_join(names->own_issuer, "/") : NULL;
    return with_slash && (pattern_matches_string(pattern, names->own_issuer) ||
                          pattern_matches_string(pattern, with_slash));
}

static bool has_star(const struct pattern *pattern)
{
    return pattern->text[pattern->prefix_length] == '*';
}

static struct pattern pattern_after(const struct pattern *pattern, size_t length)
{
    return (struct pattern){ pattern->text + length, pattern->prefix_length - (uint32_t)length,
                             pattern->kind };
}

/* The length of the shortest start of `text` that may once have been a prefix, or 0. Any punctuation may end
 * one only if the issuer has a prefix: else "mary-ann" would stand for "ann" in the plainest of files. */
static size_t former_prefix(const struct subject_names *names, const char *text)
{
    enum { LONGEST = 256 };
    for (size_t i = 0; i < LONGEST && text[i] && text[i] != '*'; i++)
        if (ispunct((unsigned char)text[i]) && (*names->prefix || strchr(PREFIX_ENDS, text[i])))
            return i + 1;
    return 0;
}

static bool is_prefixed_form(const struct subject_names *names, const char *text, const char *name)
{
    size_t whole = strlen(text);
    size_t length = strlen(name);
    return whole > length && same_string(text + whole - length, name) &&
           (strchr(PREFIX_ENDS, text[whole - length - 1]) || former_prefix(names, text) == whole - length);
}

/* For a token that was issued under a former prefix. */
static bool matches_end_of(const struct pattern *pattern, const struct subject_names *names, const char *name)
{
    return has_star(pattern)
               ? *names->prefix && pattern_matches_string(pattern, name + former_prefix(names, name))
               : is_prefixed_form(names, name, pattern->text);
}

/* For an entry that was written under a former prefix. What is left of "job:*" would match everyone. */
static bool end_matches(const struct pattern *pattern, const struct subject_names *names, const char *name)
{
    if (!has_star(pattern))
        return is_prefixed_form(names, pattern->text, name);
    struct pattern rest = pattern_after(pattern, former_prefix(names, pattern->text));
    return rest.prefix_length > 0 && pattern_matches_string(&rest, name);
}

static bool pattern_names(const struct pattern *pattern, const struct subject_names *names, const char *name,
                          bool may_have_prefix)
{
    size_t length = strlen(names->prefix);
    if (length > 0 && length <= pattern->prefix_length && starts_with(pattern->text, names->prefix)) {
        struct pattern rest = pattern_after(pattern, length);
        return pattern_matches_string(&rest, name) ||
               (may_have_prefix && matches_end_of(&rest, names, name)) ||
               (!has_star(pattern) && pattern_matches_string(pattern, name));
    }
    bool fits = pattern_matches_string(pattern, name);
    if (fits && names->issuer_is_us) /* the name is a subject of ours, with its first issuer's prefix */
        return true;
    bool resembles =
        end_matches(pattern, names, name) || (may_have_prefix && matches_end_of(pattern, names, name));
    /* A rule's own subject, or a prefix in force, says who is meant. */
    return (fits || (resembles && !subject_is_literal(names->policy, pattern->text))) &&
           !subject_prefix_owner(names->policy, pattern->text);
}

bool pattern_names_subject(const struct pattern *pattern, const struct subject_names *names)
{
    return names->name && pattern_names(pattern, names, names->name, names->name_may_have_prefix);
}

bool pattern_names_actor(const struct pattern *pattern, const struct subject_names *names)
{
    if (!names->actor)
        return false;
    if (names->issuer)
        return pattern_matches_string(pattern, names->prefixed_actor) ||
               pattern_names(pattern, names, names->actor, false);
    /* An issuer that was removed took its prefix with it, so any text may have stood before the name. */
    size_t length = strlen(names->actor);
    return has_star(pattern) || (pattern->prefix_length >= length &&
                                 same_string(pattern->text + pattern->prefix_length - length, names->actor));
}
