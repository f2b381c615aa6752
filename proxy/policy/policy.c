#include "policy/policy.h"

#include <stdlib.h>

void grant_free(struct grant *grant)
{
    strings_free(&grant->scopes.items);
    strings_free(&grant->audiences.items);
    string_release(&grant->role);
}

char *policy_copy(struct trust_policy *policy, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(arena_bytes(&policy->arena, size), text, size);
}

void trust_policy_free(struct trust_policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->service_count; i++)
        memory_free(policy->services[i]);
    memory_free(policy->claim_names.items);
    memory_free(policy->rule_index.entries);
    memory_free(policy->shapes);
    memory_free(policy->shape_index.entries);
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

int name_order(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

const struct gate *trust_policy_find_gate(const struct trust_policy *policy, const char *name)
{
    return policy && policy->gate_count > 0
               ? bsearch(&name, policy->gates, policy->gate_count, sizeof *policy->gates, name_order)
               : NULL;
}

static int order_of_service(const void *name, const void *service)
{
    return strcmp(name, (*(struct service_policy *const *)service)->name);
}

const struct service_policy *trust_policy_find_service(const struct trust_policy *policy, const char *name)
{
    if (!policy || !name || policy->service_count == 0)
        return NULL;
    struct service_policy **found = bsearch(name, policy->services, policy->service_count,
                                            sizeof(struct service_policy *), order_of_service);
    return found ? *found : NULL;
}

bool pattern_matches(const struct pattern *pattern, const char *value, size_t length)
{
    if (length < pattern->prefix_length || memcmp(pattern->text, value, pattern->prefix_length) != 0)
        return false;
    const char *piece = pattern->text + pattern->prefix_length;
    if (!*piece)
        return length == pattern->prefix_length;

    /* Taking each middle piece at its first place never loses a match, so there is no backtracking. */
    const char *end = value + length;
    value += pattern->prefix_length;
    for (piece++;; piece++) {
        size_t size = strcspn(piece, "*");
        size_t left = (size_t)(end - value);
        if (!piece[size])
            return size <= left && memcmp(end - size, piece, size) == 0;
        value = memmem(value, left, piece, size);
        if (!value)
            return false;
        value += size;
        piece += size;
    }
}

bool strings_add_new(struct strings *list, struct string_index *index, const char *string)
{
    if (string_index_find(index, list->items, string) != SIZE_MAX)
        return false;
    strings_add(list, string);
    string_index_add(index, list->items, list->count - 1);
    return true;
}
