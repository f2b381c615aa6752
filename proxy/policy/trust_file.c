#include "policy/trust_file.h"

#include "policy/overlaps.h"
#include "policy/rules.h"
#include "policy/sections.h"
#include "policy/subjects.h"

enum { MAX_VALUES = 100000 };

static const char *const top_keys[] = { "issuers",  "rules", "deny",    "revoked", "gates",
                                        "services", "tests", "$schema", NULL };

void trust_report_free(struct trust_report *report)
{
    strings_free(&report->errors);
    strings_free(&report->warnings);
    strings_free(&report->failures);
    strings_free(&report->overruled);
}

static bool scan(const struct text *text, struct strings *errors)
{
    struct error error;
    if (json_scan(&(struct json_scan){ .max_values = MAX_VALUES, .refuse_repeated_keys = true }, text,
                  &error))
        return true;
    strings_add(errors, error.text);
    return false;
}

/* Returns the reader of the file's top, with a new policy that has all of its issuers. */
static struct reader begin(const struct text *text, const struct trust_file_options *options,
                           struct strings *errors)
{
    struct trust_policy *policy = memory_new(1, sizeof *policy);
    struct reader top = { .object = json_text_token(text->data),
                          .errors = errors,
                          .options = options,
                          .policy = policy,
                          .arena = &policy->arena };
    reader_expect_keys(&top, top_keys);
    reader_string(&top, "$schema", OPTIONAL);
    read_issuers(&top);
    locate_cluster(policy, &options->cluster);
    return top;
}

static void prepare(struct trust_policy *policy)
{
    rules_prepare(policy);
    subjects_prepare(policy);
    overlaps_prepare(policy);
}

static bool any_rule_has_role(const struct text *text)
{
    const char *rules = member_named(json_text_token(text->data), "rules");
    const char *rule = json_text_is(rules, '[') ? json_text_first(rules) : NULL;
    while (rule && !member_named(rule, "role"))
        rule = json_text_next(rule);
    return rule != NULL;
}

struct trust_policy *trust_file_parse(const struct text *text, const struct trust_file_options *options,
                                      struct trust_report *report)
{
    if (!scan(text, &report->errors))
        return NULL;
    struct trust_file_options settled = *options;
    settled.roles |= options->infer_roles && any_rule_has_role(text);
    struct reader top = begin(text, &settled, &report->errors);
    report->may_pass = top.policy->follows_cluster && options->cluster.error;
    if (report->may_pass)
        strings_take(&report->errors, string_join("issuers: " IN_CLUSTER ": ", options->cluster.error));
    read_entries(&top, (struct extra_entries[RESTRICTION_KINDS]){ 0 });
    read_gates(&top);
    read_services(&top);
    if (report->errors.count == 0) {
        prepare(top.policy);
        find_warnings(top.policy, &report->warnings);
    }
    run_tests(&top, report);
    if (report->errors.count == 0 && report->failed == 0)
        return top.policy;
    trust_policy_free(top.policy);
    return NULL;
}

struct trust_policy *trust_file_reread(const struct text *text, const struct trust_file_options *options,
                                       const struct extra_entries more[RESTRICTION_KINDS])
{
    OWNED_STRINGS none = { 0 };
    struct reader top = begin(text, options, &none);
    read_entries(&top, more);
    read_gates(&top);
    read_services(&top);
    prepare(top.policy);
    return top.policy;
}

bool trust_file_accepts_entry(const struct trust_policy *policy, const struct trust_file_options *options,
                              enum restriction kind, char *entry)
{
    OWNED_STRINGS errors = { 0 };
    struct trust_policy trial = *policy; /* it borrows the issuers */
    trial.arena = (struct arena){ 0 };
    struct reader empty_file = {
        .errors = &errors, .options = options, .policy = &trial, .arena = &trial.arena, .known = top_keys
    };
    struct extra_entries more[RESTRICTION_KINDS] = { 0 };
    more[kind] = (struct extra_entries){ { &entry, 1 }, { &entry, 1 } };
    if (scan(&(struct text){ .data = entry, .length = strlen(entry) }, &errors))
        read_entries(&empty_file, more);
    arena_free(&trial.arena);
    return errors.count == 0;
}

bool trust_file_list_issuers(const struct text *text, const struct trust_file_options *options,
                             struct strings *urls)
{
    OWNED_STRINGS errors = { 0 };
    struct trust_policy *policy = scan(text, &errors) ? begin(text, options, &errors).policy : NULL;
    for (size_t i = 0; policy && errors.count == 0 && i < policy->issuer_count; i++)
        strings_add(urls, policy->issuers[i].source.url);
    trust_policy_free(policy);
    return errors.count == 0;
}
