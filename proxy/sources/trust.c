#include "sources/trust.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/string_list.h"

enum {
    FORMER_NAME_S = 25 * 3600, /* the kubelet replaces a token that is a day old, whatever its life */
};

struct trust *trust_new(struct loop *loop, struct backoff required, struct backoff optional)
{
    struct error unused; /* with no files to load, it cannot fail */
    struct fetcher *fetcher = must_have(fetcher_new(loop, &(struct fetcher_options){ 0 }, &unused));
    struct trust *trust = memory_new(1, sizeof *trust);
    *trust = (struct trust){ .loop = loop };
    trust->options = (struct issuer_options){ .required_backoff = required,
                                              .optional_backoff = optional,
                                              .public_fetcher = fetcher,
                                              .may_end_process = true };
    return trust;
}

/* Frees `policy`, and those of its issuers that `kept` does not use. */
static void retire(struct trust_policy *policy, const struct trust_policy *kept)
{
    for (size_t i = 0; policy && i < policy->issuer_count; i++) {
        struct trusted_issuer *entry = &policy->issuers[i];
        const struct trusted_issuer *twin = trust_policy_find_issuer(kept, entry->source.url);
        if (!twin || twin->issuer != entry->issuer)
            issuer_free(entry->issuer);
    }
    trust_policy_free(policy);
}

void trust_free(struct trust *trust)
{
    if (!trust)
        return;
    struct trust_policy *policy = trust->policy;
    trust->policy = NULL;
    retire(policy, NULL);
    fetcher_free(trust->options.public_fetcher);
    periodic_stop(&trust->cluster_poll);
    strings_free(&trust->cluster_names);
    strings_free(&trust->roles);
    memory_free(trust);
}

static void list_roles(const struct trust_policy *policy, struct strings *roles)
{
    strings_free(roles);
    char **named = memory_new(policy->rule_count, sizeof *named);
    OWNED_STRING_INDEX seen = { 0 };
    for (size_t i = 0; i < policy->rule_count; i++) {
        named[i] = policy->rules[i].grant.role;
        if (named[i] && string_index_add(&seen, named, i) == i)
            strings_add(roles, named[i]);
    }
    memory_free(named);
}

bool trust_apply(struct trust *trust, struct trust_policy *policy, struct error *error)
{
    struct trust_policy *old = trust->policy;
    for (size_t i = 0; i < policy->issuer_count; i++) {
        struct trusted_issuer *entry = &policy->issuers[i];
        const struct trusted_issuer *known = trust_policy_find_issuer(old, entry->source.url);
        entry->issuer = known && issuer_source_equal(&known->source, &entry->source)
                            ? known->issuer
                            : issuer_new(trust->loop, &entry->source, &trust->options, error);
        if (!entry->issuer) {
            retire(policy, old);
            return fail(error, "issuers[%zu].ca_file: %s", i, error->text);
        }
    }
    list_roles(policy, &trust->roles);
    trust->options.may_end_process = false;
    trust->policy = policy;
    trust->loop->epoch++;
    retire(old, policy); /* last: the requests that this wakes are judged by the new policy */
    return true;
}

bool trust_amend(struct trust *trust, struct trust_policy *policy, struct error *error)
{
    for (size_t i = 0; i < policy->issuer_count; i++)
        policy->issuers[i].cut_off = trust->policy->issuers[i].cut_off;
    return trust_apply(trust, policy, error);
}

bool trust_note_cluster_name(struct trust *trust, const char *name, int64_t now)
{
    struct strings *names = &trust->cluster_names;
    size_t at = 0;
    while (at < names->count && !same_string(names->items[at], name))
        at++;
    if (at + 1 == names->count || at == MAX_CLUSTER_NAMES) /* none is dropped: the file may use it */
        return false;
    if (names->count > 0) {
        trust->taken_until[names->count - 1] = now + FORMER_NAME_S;
        LOG(LOG_LEVEL_WARN, "the cluster's issuer has a new name; replace the former one in the trust file",
            LOG_STRING("issuer", name), LOG_STRING("former", names->items[names->count - 1]));
    }
    if (at == names->count)
        strings_add(names, name);
    size_t last = names->count - 1;
    char *present = names->items[at];
    names->items[at] = names->items[last];
    names->items[last] = present;
    trust->taken_until[at] = trust->taken_until[last];
    trust->taken_until[last] = 0;
    return true;
}

void trust_cut_off_others(struct trust *trust, const struct strings *urls)
{
    for (size_t i = 0; i < urls->count; i++)
        if (!trust_policy_find_issuer(trust->policy, urls->items[i]))
            return;
    for (size_t i = 0; trust->policy && i < trust->policy->issuer_count; i++) {
        struct trusted_issuer *entry = &trust->policy->issuers[i];
        if (entry->cut_off || strings_contain(urls, entry->source.url))
            continue;
        entry->cut_off = true;
        trust->loop->epoch++;
        LOG(LOG_LEVEL_WARN, "issuer cut off, since the trust file no longer lists it",
            LOG_STRING("issuer", entry->source.url));
    }
}

struct issuer *trust_running_issuer(const struct trust *trust, const struct trusted_issuer *entry)
{
    return trust->policy->issuers[entry - trust->policy->issuers].issuer;
}

static const struct trusted_issuer *issuer_of(const struct trust *trust, const char *iss, int64_t now)
{
    const struct trust_policy *policy = trust->policy;
    const struct trusted_issuer *listed = trust_policy_find_issuer(policy, iss);
    if (!policy || !policy->follows_cluster)
        return listed;
    for (size_t i = 0; !listed && i < trust->cluster_names.count; i++)
        if (now < trust->taken_until[i] && same_string(iss, trust->cluster_names.items[i]))
            return policy->cluster;
    return same_string(iss, IN_CLUSTER) ? NULL : listed;
}

enum verification trust_verify(const struct trust *trust, struct jwt *jwt, int64_t now,
                               const struct trusted_issuer **issuer, struct error *error)
{
    const struct trusted_issuer *entry = issuer_of(trust, jwt->issuer, now);
    *issuer = entry && !entry->cut_off ? entry : NULL;
    if (!*issuer) {
        error_set(error, "the token's issuer \"%.200s\" is not configured here", jwt->issuer);
        return TOKEN_INVALID;
    }
    const struct jwks *keys = issuer_keys(entry->issuer);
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
