#include "policy/trust_file.h"

#include <stdlib.h>
#include <strings.h>

#include "net/url.h"
#include "policy/rules.h"
#include "policy/trust_sections.h"

enum { MAX_ISSUERS = 256, MAX_VALUES = 100000, DEFAULT_ATTEMPTS = 5, MAX_ATTEMPTS = 1000000 };

static bool read_attempts(const char *value, unsigned *out)
{
    char *end = NULL;
    long long attempts = strtoll(value, &end, 10);
    *out = (unsigned)attempts;
    return end == json_text_end(value) && attempts >= 0 && attempts <= MAX_ATTEMPTS;
}

static void read_resolve(const struct trust_reader *reader, struct issuer_source *source)
{
    static const char *const modes[] = { [RESOLVE_BACKGROUND] = "background",
                                         [RESOLVE_REQUIRED] = "required",
                                         [RESOLVE_ON_DEMAND] = "on-demand" };
    const char *mode = reader_string(reader, "resolve", OPTIONAL);
    size_t found = 0;
    while (mode && found < COUNT_OF(modes) && strcasecmp(mode, modes[found]) != 0)
        found++;
    if (found == COUNT_OF(modes))
        reader_error(reader, "resolve", "it must be required, background or on-demand");
    if (found == COUNT_OF(modes) || (!mode && reader_value(reader, "resolve")))
        return; /* without the mode, "attempts" cannot be judged */
    source->resolve = (enum resolve_mode)found;

    source->attempts = DEFAULT_ATTEMPTS;
    const char *attempts = reader_value(reader, "attempts");
    if (attempts && source->resolve != RESOLVE_REQUIRED)
        reader_error(reader, "attempts", "it applies only with \"resolve\": \"required\"");
    else if (attempts && !read_attempts(attempts, &source->attempts))
        reader_error(reader, "attempts", "it must be a whole number without quotes; 0 waits for ever");
}

static void check_fetched_url(const struct trust_reader *reader, const char *key, const char *text,
                              const struct issuer_source *source)
{
    OWNED_URL url = { 0 };
    struct error error;
    if (!url_parse(text, &url, &error))
        reader_error(reader, key, "%s", error.text);
    else if (!url.https && source->bearer_token_file)
        reader_error(reader, key, "it must be https, since bearer_token_file is set");
    else if (!url.https && !url.loopback && !source->allow_http)
        reader_error(reader, key, "it is plain http; use https, or set \"allow_http\": true");
}

static void read_source(const struct trust_reader *reader, struct issuer_source *source)
{
    source->url = reader_issuer_url(reader, "url", REQUIRED);
    source->discovery_url = reader_string(reader, "discovery_url", OPTIONAL);
    source->jwks_url = reader_string(reader, "jwks_url", OPTIONAL);
    source->ca_file = reader_string(reader, "ca_file", OPTIONAL);
    source->bearer_token_file = reader_string(reader, "bearer_token_file", OPTIONAL);
    source->jwks_file = reader_string(reader, "jwks_file", OPTIONAL);
    source->allow_http = reader_boolean(reader, "allow_http");
    read_resolve(reader, source);

    if (source->url && strstr(source->url, "/" DISCOVERY_PATH))
        reader_error(reader, "url", "it must be the issuer itself, as in \"iss\"; drop /" DISCOVERY_PATH);
    if (is_in_cluster(source)) {
        if (source->ca_file || source->bearer_token_file || source->allow_http)
            reader_error(reader, "url",
                         IN_CLUSTER
                         " takes no ca_file, bearer_token_file or allow_http; it uses the pod's own");
        return;
    }
    if (source->url && !same_string(source->url, IN_CLUSTER) && strcasecmp(source->url, IN_CLUSTER) == 0 &&
        !source->jwks_url && !source->discovery_url && !source->jwks_file) {
        reader_error(reader, "url", "write " IN_CLUSTER " in lower case");
        return;
    }
    if (source->jwks_file) {
        static const char *const for_fetching[] = { "discovery_url", "jwks_url", "ca_file",
                                                    "bearer_token_file" };
        for (size_t i = 0; i < COUNT_OF(for_fetching); i++)
            if (reader_value(reader, for_fetching[i]))
                reader_error(reader, for_fetching[i], "nothing is fetched when jwks_file is set; keep one");
        return;
    }
    if (source->discovery_url && source->jwks_url)
        reader_error(reader, "discovery_url", "it is never fetched when jwks_url is set; keep one");
    /* With an override the url is only a name, and is never fetched. */
    if (source->jwks_url)
        check_fetched_url(reader, "jwks_url", source->jwks_url, source);
    else if (source->discovery_url)
        check_fetched_url(reader, "discovery_url", source->discovery_url, source);
    else if (source->url)
        check_fetched_url(reader, "url", source->url, source);
    if (source->bearer_token_file && !source->ca_file)
        reader_error(reader, "bearer_token_file",
                     "it needs ca_file, so that the token goes only to this issuer");
}

/* Two entries for the pod's cluster have the same callers, so their subjects need not be kept apart. */
static bool are_twins(const struct trust_file_options *options, const struct issuer_source *a,
                      const struct issuer_source *b)
{
    const char *other = is_in_cluster(a) ? b->url : is_in_cluster(b) ? a->url : NULL;
    return other && options->cluster_names && strings_contain(options->cluster_names, other);
}

static void check_against_earlier(const struct trust_reader *reader, const struct trust_policy *policy,
                                  const struct trusted_issuer *issuer,
                                  const struct trust_file_options *options)
{
    for (const struct trusted_issuer *other = policy->issuers; other < issuer; other++) {
        const char *prefix = issuer->subject_prefix;
        if (issuer->source.url && same_string(issuer->source.url, other->source.url))
            reader_error(reader, "url", "%s is listed twice; merge this with issuers[%td]",
                         issuer->source.url, other - policy->issuers);
        else if (prefix && other->subject_prefix && !are_twins(options, &issuer->source, &other->source) &&
                 (starts_with(prefix, other->subject_prefix) || starts_with(other->subject_prefix, prefix)))
            reader_error(reader, "subject_prefix",
                         "it and that of issuers[%td] must not start with one another",
                         other - policy->issuers);
    }
}

static char *read_claim_name(const struct trust_reader *reader, const char *key)
{
    char *name = reader_string(reader, key, OPTIONAL);
    if (name && claim_name_error(name))
        reader_error(reader, key, "%s", claim_name_error(name));
    return name;
}

static void read_issuer(struct trust_reader *reader, struct trust_policy *policy, size_t index,
                        const struct trust_file_options *options)
{
    bool plugin = options->roles;
    static const char *const keys[] = {
        "url",       "audiences",      "resolve",           "attempts",   "discovery_url",
        "jwks_url",  "ca_file",        "bearer_token_file", "allow_http", "subject_prefix",
        "jwks_file", "audience_claim", "subject_claim",     NULL
    };
    if (!reader_expect_keys(reader, keys))
        return;
    struct trusted_issuer *issuer = &policy->issuers[index];
    read_source(reader, &issuer->source);
    issuer->profile.audiences = reader_strings(reader, "audiences", REQUIRED);
    issuer->profile.audience_claim = read_claim_name(reader, "audience_claim");
    issuer->profile.subject_claim = read_claim_name(reader, "subject_claim");
    issuer->subject_prefix = reader_string(reader, "subject_prefix", OPTIONAL);
    if (plugin && issuer->subject_prefix)
        reader_error(reader, "subject_prefix", PLUGIN_CANNOT);
    const struct trusted_issuer *bare = policy->issuers;
    while (bare < issuer && (bare->subject_prefix || are_twins(options, &issuer->source, &bare->source)))
        bare++;
    if (!plugin && bare < issuer && !reader_value(reader, "subject_prefix"))
        reader_error(reader, "subject_prefix",
                     "only one issuer may have none, as two can have an \"admin\"; give one to this issuer "
                     "or to issuers[%td]",
                     bare - policy->issuers);
    check_against_earlier(reader, policy, issuer, options);
}

/* Returns a policy with all of its issuers. */
static struct trust_policy *read_issuers(struct trust_reader *top, struct trust_file_options *options)
{
    static const char *const keys[] = { "issuers", "rules", "deny",    "revoked",
                                        "gates",   "tests", "$schema", NULL };
    reader_expect_keys(top, keys);
    struct trust_policy *policy = memory_new(1, sizeof *policy);
    top->arena = &policy->arena;
    reader_string(top, "$schema", OPTIONAL);
    const char *rules = reader_value(top, "rules");
    for (const char *rule = options->infer_roles && json_text_is(rules, '[') ? json_text_first(rules) : NULL;
         rule; rule = json_text_next(rule))
        options->roles |= member_named(rule, "role") != NULL;

    policy->issuer_count = reader_list_length(top, "issuers", MAX_ISSUERS);
    policy->issuers = arena_array(&policy->arena, policy->issuer_count, sizeof *policy->issuers);
    struct trust_reader reader = { 0 };
    for (size_t i = 0; i < policy->issuer_count; i++) {
        reader_next_element(&reader, top, "issuers", i);
        read_issuer(&reader, policy, i, options);
    }
    trust_locate_cluster(options, policy);
    return policy;
}

bool trust_file_scan(const struct text *text, struct error *error)
{
    return json_scan(&(struct json_scan){ .max_values = MAX_VALUES, .refuse_repeated_keys = true }, text,
                     error);
}

void trust_report_free(struct trust_report *report)
{
    strings_free(&report->errors);
    strings_free(&report->warnings);
    strings_free(&report->failures);
    strings_free(&report->overruled);
}

struct trust_policy *trust_file_parse(const struct text *text, const struct trust_file_options *options,
                                      struct trust_report *report)
{
    struct error error;
    if (!trust_file_scan(text, &error)) {
        strings_add(&report->errors, error.text);
        return NULL;
    }
    struct trust_file_options settled = *options;
    struct trust_reader top = { .object = json_text_token(text->data), .errors = &report->errors };
    struct trust_policy *policy = read_issuers(&top, &settled);
    if (policy->follows_cluster && options->cluster_error)
        strings_take(&report->errors, string_join("issuers: " IN_CLUSTER ": ", options->cluster_error));
    report->may_pass = options->cluster_error && policy->follows_cluster;
    trust_read_rules(&top, &settled, policy);
    trust_read_gates(&top, &settled, policy);
    if (report->errors.count == 0) {
        rules_prepare(policy);
        trust_find_warnings(policy, &report->warnings);
    }
    trust_run_tests(&top, &settled, policy, report);
    if (report->errors.count > 0 || report->failed > 0) {
        trust_policy_free(policy);
        return NULL;
    }
    return policy;
}

struct trust_policy *trust_file_reread(const struct text *text, const struct trust_file_options *options)
{
    OWNED_STRINGS none = { 0 };
    struct trust_file_options settled = *options;
    struct trust_reader top = { .object = json_text_token(text->data), .errors = &none };
    struct trust_policy *policy = read_issuers(&top, &settled);
    trust_read_rules(&top, &settled, policy);
    trust_read_gates(&top, &settled, policy);
    return policy;
}

bool trust_file_list_issuers(const struct text *text, const struct trust_file_options *options,
                             struct strings *urls)
{
    struct error error;
    if (!trust_file_scan(text, &error))
        return false;
    OWNED_STRINGS found = { 0 };
    struct trust_reader top = { .object = json_text_token(text->data), .errors = &found };
    struct trust_file_options settled = *options;
    struct trust_policy *policy = read_issuers(&top, &settled);
    for (size_t i = 0; found.count == 0 && i < policy->issuer_count; i++)
        strings_add(urls, policy->issuers[i].source.url);
    trust_policy_free(policy);
    return found.count == 0;
}
