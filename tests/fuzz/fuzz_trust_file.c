#include "config/trust_file.h"
#include "fuzz.h"
#include "jose/claims.h"
#include "net/url.h"
#include "trust/rules.h"

static void check_source(const struct issuer_source *source)
{
    REQUIRE(source->url && url_is_bare(source->url));
    const char *fetched = source->discovery_url ? source->discovery_url : source->url;
    OWNED_URL url = { 0 };
    struct error error;
    REQUIRE(url_parse(source->jwks_url ? source->jwks_url : fetched, &url, &error));
    REQUIRE(url.https || url.loopback || source->allow_http);
    REQUIRE(!source->bearer_token_file || (url.https && source->ca_file));

    CLEANUP(issuer_source_free) struct issuer_source copy = issuer_source_copy(source);
    REQUIRE(issuer_source_equal(&copy, source));
}

static void check_issuers(const struct trust_policy *policy, bool plugin)
{
    for (size_t i = 0; i < policy->issuer_count; i++) {
        const struct trusted_issuer *issuer = &policy->issuers[i];
        check_source(&issuer->source);
        REQUIRE(issuer->audiences.count > 0 &&
                trust_policy_find_issuer(policy, issuer->source.url) == issuer);
        /* No caller of one issuer can get the subject of another's. */
        for (size_t j = 0; !plugin && j < policy->issuer_count; j++) {
            const char *other = policy->issuers[j].subject_prefix;
            REQUIRE(i == j ||
                    (issuer->subject_prefix && other && !starts_with(issuer->subject_prefix, other)));
        }
    }
}

static void check_grant(const struct grant *grant, bool plugin)
{
    if (plugin) {
        REQUIRE(grant->role && is_plain_name(grant->role) && grant->scopes.count == 0);
        return;
    }
    REQUIRE(!grant->role && grant->scopes.count > 0 && grant->ttl_s >= 0);
    for (size_t i = 0; i < grant->scopes.count; i++)
        REQUIRE(is_scope_token(grant->scopes.items[i]));
}

/* A pattern matches its own text, and one without a star matches nothing shorter. */
static void check_condition(const struct condition *condition)
{
    REQUIRE(condition->pattern_count > 0 || condition->accepts_true || condition->accepts_false);
    REQUIRE(!condition_holds(condition, NULL));
    for (size_t i = 0; i < condition->pattern_count; i++) {
        const struct pattern *pattern = &condition->patterns[i];
        size_t length = strlen(pattern->text);
        REQUIRE(length > 0 && pattern_matches(pattern, pattern->text, length));
        REQUIRE(strchr(pattern->text, '*') || !pattern_matches(pattern, pattern->text, length - 1));
    }
}

static void check_rule(const struct trust_policy *policy, const struct rule *rule, bool plugin)
{
    REQUIRE(rule->name && rule->issuer && rule->condition_count > 0);
    check_grant(&rule->grant, plugin);
    for (size_t i = 0; i < rule->condition_count; i++) {
        REQUIRE(rule->conditions[i].claim < policy->claim_names.count);
        check_condition(&rule->conditions[i]);
    }
    OWNED_JSON no_claims = json_object_new_object();
    REQUIRE(!rules_match(policy, rule->issuer, no_claims));
}

static void check_file(const struct text *input, bool plugin)
{
    OWNED_STRINGS errors = { 0 };
    struct trust_policy *policy = trust_file_parse(input, plugin, &errors);
    REQUIRE((policy != NULL) == (errors.count == 0));
    for (size_t i = 0; i < errors.count; i++)
        require_reason(errors.items[i]);
    if (!policy)
        return;
    check_issuers(policy, plugin);
    for (size_t i = 0; i < policy->rule_count; i++)
        check_rule(policy, &policy->rules[i], plugin);
    trust_policy_free(policy);
}

void fuzz(const struct text *input)
{
    check_file(input, false);
    check_file(input, true);
}
