#include "policy/policy.h"

#include <stdlib.h>

void grant_free(struct grant *grant)
{
    strings_free(&grant->scopes.items);
    strings_free(&grant->audiences.items);
    string_release(&grant->role);
}

void trust_policy_free(struct trust_policy *policy)
{
    if (!policy)
        return;
    memory_free(policy->claim_names.items);
    arena_free(&policy->arena);
    memory_free(policy);
}

struct trusted_issuer *trust_policy_find_issuer(const struct trust_policy *policy, const char *url)
{
    for (size_t i = 0; policy && i < policy->issuer_count; i++)
        if (same_string(policy->issuers[i].source.url, url))
            return &policy->issuers[i];
    return NULL;
}

struct trusted_issuer *trust_policy_find_named(const struct trust_policy *policy, const char *name)
{
    struct trusted_issuer *listed = trust_policy_find_issuer(policy, name);
    bool is_cluster = name && strings_contain(&policy->cluster_names, name);
    return is_cluster && (!listed || same_string(name, IN_CLUSTER)) ? policy->cluster : listed;
}

bool trust_policy_same_issuer(const struct trust_policy *policy, const char *a, const char *b)
{
    const struct strings *names = &policy->cluster_names;
    return same_string(a, b) || (a && b && strings_contain(names, a) && strings_contain(names, b));
}

int gate_order(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

const struct gate *trust_policy_find_gate(const struct trust_policy *policy, const char *name)
{
    return policy && policy->gate_count > 0
               ? bsearch(&name, policy->gates, policy->gate_count, sizeof *policy->gates, gate_order)
               : NULL;
}

struct issuer_source issuer_source_copy(const struct issuer_source *source)
{
    struct issuer_source copy = *source;
    copy.url = string_copy(source->url);
    copy.discovery_url = string_copy(source->discovery_url);
    copy.jwks_url = string_copy(source->jwks_url);
    copy.jwks_file = string_copy(source->jwks_file);
    copy.ca_file = string_copy(source->ca_file);
    copy.bearer_token_file = string_copy(source->bearer_token_file);
    return copy;
}

bool issuer_source_equal(const struct issuer_source *a, const struct issuer_source *b)
{
    return same_string(a->url, b->url) && same_string(a->discovery_url, b->discovery_url) &&
           same_string(a->jwks_url, b->jwks_url) && same_string(a->jwks_file, b->jwks_file) &&
           same_string(a->ca_file, b->ca_file) && same_string(a->bearer_token_file, b->bearer_token_file) &&
           a->allow_http == b->allow_http && a->resolve == b->resolve && a->attempts == b->attempts;
}

void issuer_source_free(struct issuer_source *source)
{
    memory_free(source->url);
    memory_free(source->discovery_url);
    memory_free(source->jwks_url);
    memory_free(source->jwks_file);
    memory_free(source->ca_file);
    memory_free(source->bearer_token_file);
    *source = (struct issuer_source){ 0 };
}
