/* Puts the pod's own cluster in the place of the issuer "in-cluster". */
#include "config/trust_sections.h"
#include "trust/rules.h"

static char *copy_into(struct arena *arena, const char *text)
{
    size_t size = strlen(text) + 1;
    return memcpy(arena_bytes(arena, size), text, size);
}

static bool names_an_issuer(const char *claim)
{
    return same_claim(claim, "iss") || same_claim(claim, "idp") || same_string(claim, "/act/iss");
}

/* Else a deny entry for "in-cluster" would pass its tests, and yet never match a real token. False for a
 * pattern that would do the same. */
static bool rename_in_conditions(const struct trust_policy *policy, const struct rule *entries, size_t count,
                                 char *url)
{
    for (const struct rule *entry = entries; entry < entries + count; entry++) {
        for (size_t i = 0; i < entry->condition_count; i++) {
            const struct condition *condition = &entry->conditions[i];
            for (size_t j = 0; j < condition->pattern_count; j++) {
                struct pattern *pattern = &condition->patterns[j];
                if (!names_an_issuer(policy->claim_names.items[condition->claim]))
                    break;
                if (same_string(pattern->text, IN_CLUSTER))
                    *pattern = (struct pattern){ url, (uint32_t)strcspn(url, "*"), pattern->kind };
                else if (pattern_matches(pattern, IN_CLUSTER, strlen(IN_CLUSTER)) &&
                         !pattern_matches(pattern, url, strlen(url)))
                    return false;
            }
        }
    }
    return true;
}

static bool uses_the_name(const struct trust_policy *policy, const struct rule *entry)
{
    for (size_t i = 0; i < entry->condition_count; i++) {
        const struct condition *condition = &entry->conditions[i];
        for (size_t j = 0; j < condition->pattern_count; j++)
            if (same_string(condition->patterns[j].text, IN_CLUSTER) &&
                names_an_issuer(policy->claim_names.items[condition->claim]))
                return true;
    }
    return false;
}

static void refuse_the_name(const struct trust_policy *policy, const char *section,
                            const struct rule *entries, size_t count, struct strings *errors)
{
    size_t at = 0;
    while (at < count && !uses_the_name(policy, &entries[at]))
        at++;
    if (at == count)
        return;
    OWNED_STRING error = string_format("%s[%zu].claims: no issuer is called " IN_CLUSTER
                                       ", so this would match nothing; write the cluster's URL",
                                       section, at);
    strings_add(errors, error);
}

void trust_refuse_stray_cluster(const struct trust_policy *policy, struct strings *errors)
{
    if (trust_policy_find_issuer(policy, IN_CLUSTER))
        return;
    refuse_the_name(policy, "deny", policy->denials, policy->denial_count, errors);
    refuse_the_name(policy, "revoked", policy->revocations, policy->revocation_count, errors);
}

bool trust_locate_cluster(const struct trust_file_options *options, struct trust_policy *policy,
                          struct error *error)
{
    struct trusted_issuer *issuer = trust_policy_find_issuer(policy, IN_CLUSTER);
    if (!options->cluster || !issuer || !is_in_cluster(&issuer->source))
        return true;
    ptrdiff_t index = issuer - policy->issuers;
    OWNED_CLUSTER cluster = { 0 };
    OWNED_STRING url = NULL;
    if (cluster_locate(options->cluster, &cluster, error))
        url = options->cluster_name ? string_copy(options->cluster_name) : cluster_issuer(&cluster, error);
    if (!url)
        return fail(error, "issuers[%td].url: " IN_CLUSTER ": %s", index, error->text);
    if (trust_policy_find_issuer(policy, url))
        return fail(error, "issuers[%td].url: " IN_CLUSTER " is %.250s, which is listed too; keep one", index,
                    url);

    /* The discovery document names an address that pods may not be able to reach. */
    OWNED_STRING jwks_url = string_join(cluster.url, "/openid/v1/jwks");
    struct issuer_source *source = &issuer->source;
    source->url = copy_into(&policy->arena, url);
    source->jwks_url = copy_into(&policy->arena, jwks_url);
    source->ca_file = copy_into(&policy->arena, cluster.ca_file);
    source->bearer_token_file = copy_into(&policy->arena, cluster.token_file);
    return (rename_in_conditions(policy, policy->rules, policy->rule_count, source->url) &&
            rename_in_conditions(policy, policy->denials, policy->denial_count, source->url) &&
            rename_in_conditions(policy, policy->revocations, policy->revocation_count, source->url)) ||
           fail(error,
                "a pattern for an issuer matches " IN_CLUSTER
                ", but not its real name %.250s; write it without *",
                url);
}

bool trust_name_cluster(const char *name, struct trust_policy *policy, const struct rule *entry)
{
    if (trust_policy_find_issuer(policy, IN_CLUSTER)) /* it is an ordinary name here */
        return true;
    return name ? rename_in_conditions(policy, entry, 1, copy_into(&policy->arena, name))
                : !uses_the_name(policy, entry);
}
