/* "in-cluster", the `iss` of the pod's token, and any that it had before, are names of one issuer. */
#include "policy/rules.h"
#include "policy/sections.h"

/* Else the rules for `a` would take tokens that were made for somebody else. */
static bool covers(const struct jwt_profile *a, const struct jwt_profile *b)
{
    for (size_t i = 0; i < b->audiences.count; i++)
        if (!strings_contain(&a->audiences, b->audiences.items[i]))
            return false;
    return same_claim(a->audience_claim, b->audience_claim);
}

void locate_cluster(struct trust_policy *policy, const struct own_cluster *cluster)
{
    struct trusted_issuer *own = trust_policy_find_issuer(policy, IN_CLUSTER);
    const struct strings *real = &cluster->names;
    if (own && !own->source.in_cluster)
        return;
    policy->cluster = own;
    policy->follows_cluster = own != NULL;
    if (real->count == 0)
        return;
    struct strings *names = &policy->cluster_names;
    names->items = arena_array(&policy->arena, real->count + 1, sizeof *names->items);
    names->items[names->count++] = policy_copy(policy, IN_CLUSTER);
    struct trusted_issuer *listed = NULL;
    for (size_t i = 0; i < real->count; i++) {
        names->items[names->count++] = policy_copy(policy, real->items[i]);
        listed = trust_policy_find_issuer(policy, real->items[i]);
        if (listed && !own)
            policy->cluster = listed;
    }
    if (!own)
        return;
    /* The discovery document names an address that pods may not be able to reach. */
    OWNED_STRING jwks_url = string_join(cluster->url, API_SERVER_KEYS);
    own->source.jwks_url = policy_copy(policy, jwks_url);
    own->source.ca_file = policy_copy(policy, cluster->ca_file);
    own->source.bearer_token_file = policy_copy(policy, cluster->token_file);
    /* An entry that spells the present name out keeps its tokens, so that they keep their subjects. */
    if (!listed) {
        own->source.url = names->items[names->count - 1];
    } else if (covers(&own->profile, &listed->profile)) {
        own->subject_prefix = NULL;
        policy->cluster = listed;
    }
}

static bool names_an_issuer(const char *claim)
{
    return same_claim(claim, "iss") || same_claim(claim, "idp") || same_string(claim, "/act/iss");
}

static bool matches_real_name(const struct pattern *pattern, const struct strings *names)
{
    for (size_t i = 1; i < names->count; i++)
        if (pattern_matches_string(pattern, names->items[i]))
            return true;
    return false;
}

const char *name_cluster(struct trust_policy *policy, struct condition *condition, bool grants)
{
    const struct strings *names = &policy->cluster_names;
    if (!names_an_issuer(condition->name) || (grants && !policy->cluster))
        return NULL;
    bool named = false;
    for (size_t i = 0; i < condition->pattern_count; i++) {
        const struct pattern *pattern = &condition->patterns[i];
        if (same_string(pattern->text, IN_CLUSTER) || matches_real_name(pattern, names))
            named = true;
        else if (policy->follows_cluster && names->count > 0 && pattern_matches_string(pattern, IN_CLUSTER))
            return "a pattern matches " IN_CLUSTER ", but not its real name; write it without *";
    }
    if (!named)
        return NULL;
    if (names->count == 0)
        return trust_policy_find_issuer(policy, IN_CLUSTER)
                   ? NULL
                   : "no issuer is called " IN_CLUSTER
                     ", so this would match nothing; write the cluster's URL";
    struct pattern *all = arena_array(&policy->arena, condition->pattern_count + names->count, sizeof *all);
    condition->patterns = memcpy(all, condition->patterns, condition->pattern_count * sizeof *all);
    for (size_t i = 0; i < names->count; i++) {
        OWNED_JSON name = must_have(json_object_new_string(names->items[i]));
        if (!condition_holds(condition, name))
            all[condition->pattern_count++] =
                (struct pattern){ names->items[i], (uint32_t)strlen(names->items[i]), PATTERN_STRING };
    }
    return NULL;
}
