#include "sources/in_force.h"

#include <sys/param.h>

#include "base/log.h"

struct trust *trust_new(struct loop *loop, struct backoff required, struct backoff optional)
{
    struct error unused; /* with no files to load, it cannot fail */
    struct fetcher *fetcher = must_have(fetcher_new(loop, &(struct fetcher_options){ 0 }, &unused));
    struct trust *trust = memory_new(1, sizeof *trust);
    trust->issuer_options =
        (struct issuer_options){ loop, required, optional, fetcher, .may_end_process = true };
    return trust;
}

void trust_free(struct trust *trust)
{
    if (!trust)
        return;
    issuer_set_stop(&trust->running, &(struct issuer_set){ 0 }); /* its owner refuses what this wakes */
    access_policies_free(trust->access_policies);
    fetcher_free(trust->issuer_options.public_fetcher);
    trust_policy_free(trust->policy);
    strings_free(&trust->roles);
    configmap_source_free(trust->configmap);
    watch_free(trust->watch);
    periodic_stop(&trust->cluster_poll);
    strings_free(&trust->options.cluster.names);
    cluster_free(&trust->cluster);
    trust_record_free(&trust->record);
    memory_free(trust);
}

static void list_roles(const struct trust_policy *policy, struct strings *roles)
{
    strings_free(roles);
    OWNED_STRING_INDEX seen = { 0 };
    for (size_t i = 0; i < policy->rule_count; i++)
        if (policy->rules[i].grant.role)
            strings_add_new(roles, &seen, policy->rules[i].grant.role);
}

bool trust_apply(struct trust *trust, struct trust_policy *policy, enum policy_origin origin,
                 struct error *error)
{
    struct trust_policy *old_policy = trust->policy;
    struct issuer_set old = trust->running;
    struct issuer_set running = { 0 };
    if (!issuer_set_start(&running, &old, policy, &trust->issuer_options, error)) {
        trust_policy_free(policy);
        return false;
    }
    trust->policy = policy;
    trust->running = running;
    trust->issuer_options.may_end_process = false;
    list_roles(policy, &trust->roles);
    if (origin == POLICY_NEW)
        memset(trust->cut_off, 0, sizeof trust->cut_off);
    loop_announce(trust->issuer_options.loop, CHANGE_TRUST);
    issuer_set_stop(&old, &running); /* last: the requests that this wakes are judged by the new policy */
    trust_policy_free(old_policy);
    return true;
}

void trust_cut_off_others(struct trust *trust, const struct strings *urls)
{
    for (size_t i = 0; i < urls->count; i++)
        if (!trust_policy_find_issuer(trust->policy, urls->items[i]))
            return;
    for (size_t i = 0; i < trust->policy->issuer_count; i++) {
        const char *url = trust->policy->issuers[i].source.url;
        if (trust->cut_off[i] || strings_contain(urls, url))
            continue;
        trust->cut_off[i] = true;
        loop_announce(trust->issuer_options.loop, CHANGE_TRUST);
        LOG(LOG_LEVEL_WARN, "issuer cut off, since the trust file no longer lists it",
            LOG_STRING("issuer", url));
    }
}

bool trust_is_cut_off(const struct trust *trust, const struct trusted_issuer *entry)
{
    return trust->cut_off[entry - trust->policy->issuers];
}

struct issuer *trust_running_issuer(const struct trust *trust, const struct trusted_issuer *entry)
{
    return trust->running.issuers[entry - trust->policy->issuers];
}

bool trust_has_services(const struct trust *trust)
{
    return trust && (trust->access_policies || (trust->policy && trust->policy->has_services));
}

const struct service_policy *trust_find_service(const struct trust *trust, const char *name)
{
    if (!trust || !name)
        return NULL;
    const struct service_policy *listed = trust_policy_find_service(trust->policy, name);
    return listed || !trust->access_policies ? listed : access_policies_find(trust->access_policies, name);
}

struct dependency *trust_services_awaited(const struct trust *trust)
{
    if (!trust || !trust->access_policies)
        return NULL;
    struct dependency *dependency = kube_watch_dependency(access_policies_watch(trust->access_policies));
    return dependency_usable(dependency) ? NULL : dependency;
}

bool trust_is_outdated(const struct trust *trust)
{
    return trust && configmap_source_age_ms(trust->configmap) >= KUBE_WATCH_MAX_AGE_MS;
}

int64_t trust_age_ms(const struct trust *trust)
{
    int64_t age_ms =
        trust->access_policies ? kube_watch_age_ms(access_policies_watch(trust->access_policies)) : 0;
    return MAX(age_ms, configmap_source_age_ms(trust->configmap));
}

static const struct trusted_issuer *issuer_of(const struct trust *trust, const char *iss, int64_t now)
{
    const struct trust_policy *policy = trust->policy;
    const struct trusted_issuer *listed = trust_policy_find_issuer(policy, iss);
    if (!policy || !policy->follows_cluster)
        return listed;
    for (size_t i = 0; !listed && i < trust->options.cluster.names.count; i++)
        if (now < trust->taken_until[i] && same_string(iss, trust->options.cluster.names.items[i]))
            return policy->cluster;
    return same_string(iss, IN_CLUSTER) ? NULL : listed;
}

enum verification trust_verify(const struct trust *trust, struct jwt *jwt, int64_t now,
                               const struct trusted_issuer **issuer, struct error *error)
{
    const struct trusted_issuer *entry = issuer_of(trust, jwt->issuer, now);
    *issuer = entry && !trust_is_cut_off(trust, entry) ? entry : NULL;
    if (!*issuer) {
        error_set(error, "the token's issuer \"%.200s\" is not configured here", jwt->issuer);
        return TOKEN_INVALID;
    }
    const struct jwks *keys = issuer_keys(trust_running_issuer(trust, entry));
    if (!keys) {
        error_set(error, "the issuer %s is configured but not resolved yet; try again later",
                  entry->source.url);
        return TOKEN_ISSUER_UNRESOLVED;
    }
    enum signature_check check = jwt_check_signature(jwt, keys, error);
    if (check != SIGNATURE_GOOD)
        return check == SIGNATURE_KEY_UNKNOWN ? TOKEN_KEY_UNKNOWN : TOKEN_KEY_DIFFERS;
    return jwt_check_claims(jwt, &entry->profile, now, error) ? TOKEN_GENUINE : TOKEN_INVALID;
}
