#include "trust/policy.h"

struct trust_policy *trust_policy_new(size_t issuer_count, size_t rule_count)
{
    struct trust_policy *policy = memory_new(1, sizeof *policy);
    *policy = (struct trust_policy){ .issuers = memory_new(issuer_count, sizeof *policy->issuers),
                                     .issuer_count = issuer_count,
                                     .rules = memory_new(rule_count, sizeof *policy->rules),
                                     .rule_count = rule_count,
                                     .claim_numbers = must_have(json_object_new_object()) };
    return policy;
}

void grant_free(struct grant *grant)
{
    strings_free(&grant->scopes);
    strings_free(&grant->audiences);
    string_release(&grant->role);
}

char *trusted_issuer_subject(const struct trusted_issuer *issuer, const char *callers_own)
{
    return string_join(issuer->subject_prefix ? issuer->subject_prefix : "", callers_own);
}

int64_t grant_ttl_s(const struct grant *grant, int64_t default_ttl_s)
{
    return grant->ttl_s > 0 ? grant->ttl_s : default_ttl_s;
}

static void rule_free(struct rule *rule)
{
    for (size_t i = 0; i < rule->condition_count; i++) {
        struct condition *condition = &rule->conditions[i];
        for (size_t j = 0; j < condition->pattern_count; j++)
            memory_free(condition->patterns[j].text);
        memory_free(condition->patterns);
    }
    memory_free(rule->conditions);
    memory_free(rule->name);
    grant_free(&rule->grant);
}

static void trusted_issuer_free(struct trusted_issuer *issuer)
{
    issuer_source_free(&issuer->source);
    strings_free(&issuer->audiences);
    memory_free(issuer->subject_prefix);
    for (size_t i = 0; i < issuer->index_count; i++)
        heads_free(&issuer->indexes[i].heads);
    memory_free(issuer->indexes);
}

void trust_policy_free(struct trust_policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->issuer_count; i++)
        trusted_issuer_free(&policy->issuers[i]);
    for (size_t i = 0; i < policy->rule_count; i++)
        rule_free(&policy->rules[i]);
    memory_free(policy->issuers);
    memory_free(policy->rules);
    strings_free(&policy->claim_names);
    json_release(&policy->claim_numbers);
    memory_free(policy);
}

size_t trust_policy_claim_number(struct trust_policy *policy, const char *name)
{
    if (!json_has(policy->claim_numbers, name)) {
        json_object_object_add(policy->claim_numbers, name,
                               json_object_new_uint64(policy->claim_names.count));
        strings_add(&policy->claim_names, name);
    }
    return json_object_get_uint64(json_member(policy->claim_numbers, name));
}

struct trusted_issuer *trust_policy_find_issuer(const struct trust_policy *policy, const char *url)
{
    for (size_t i = 0; policy && i < policy->issuer_count; i++)
        if (same_string(policy->issuers[i].source.url, url))
            return &policy->issuers[i];
    return NULL;
}

void condition_add_pattern(struct condition *condition, const char *text)
{
    condition->patterns = memory_grow(condition->patterns, condition->pattern_count, sizeof(struct pattern));
    condition->patterns[condition->pattern_count++] =
        (struct pattern){ string_copy(text), strcspn(text, "*") };
}

struct issuer_source issuer_source_copy(const struct issuer_source *source)
{
    struct issuer_source copy = *source;
    copy.url = string_copy(source->url);
    copy.discovery_url = string_copy(source->discovery_url);
    copy.jwks_url = string_copy(source->jwks_url);
    copy.ca_file = string_copy(source->ca_file);
    copy.bearer_token_file = string_copy(source->bearer_token_file);
    return copy;
}

bool issuer_source_equal(const struct issuer_source *a, const struct issuer_source *b)
{
    return same_string(a->url, b->url) && same_string(a->discovery_url, b->discovery_url) &&
           same_string(a->jwks_url, b->jwks_url) && same_string(a->ca_file, b->ca_file) &&
           same_string(a->bearer_token_file, b->bearer_token_file) && a->allow_http == b->allow_http &&
           a->resolve == b->resolve && a->attempts == b->attempts;
}

void issuer_source_free(struct issuer_source *source)
{
    memory_free(source->url);
    memory_free(source->discovery_url);
    memory_free(source->jwks_url);
    memory_free(source->ca_file);
    memory_free(source->bearer_token_file);
}
