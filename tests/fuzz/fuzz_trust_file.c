#include "fuzz.h"
#include "jose/claims.h"
#include "net/url.h"
#include "policy/rules.h"
#include "policy/template.h"
#include "policy/view.h"
#include "sources/salvage.h"

static void check_source(const struct issuer_source *source)
{
    REQUIRE(source->url && url_is_bare(source->url));
    if (source->jwks_file) {
        REQUIRE(!source->jwks_url && !source->discovery_url && !source->bearer_token_file);
        return;
    }
    const char *fetched = source->discovery_url ? source->discovery_url : source->url;
    OWNED_URL url = { 0 };
    struct error error;
    REQUIRE(url_parse(source->jwks_url ? source->jwks_url : fetched, &url, &error));
    REQUIRE(url.https || url.loopback || source->allow_http);
    REQUIRE(!source->bearer_token_file || (url.https && source->ca_file));
}

static void check_issuers(const struct trust_policy *policy, bool plugin)
{
    for (size_t i = 0; i < policy->issuer_count; i++) {
        const struct trusted_issuer *issuer = &policy->issuers[i];
        check_source(&issuer->source);
        REQUIRE(issuer->profile.audiences.count > 0 &&
                trust_policy_find_issuer(policy, issuer->source.url) == issuer);
        /* At most one has no prefix, and no prefix starts with another. */
        const char *prefix = issuer->subject_prefix;
        for (size_t j = 0; !plugin && j < policy->issuer_count; j++) {
            const char *other = policy->issuers[j].subject_prefix;
            REQUIRE(i == j || (prefix && other ? !starts_with(prefix, other) : prefix || other));
        }
    }
}

static void check_grant(const struct grant *grant, bool plugin)
{
    if (plugin) {
        REQUIRE(grant->role && is_plain_name(grant->role) && grant->scopes.items.count == 0);
        REQUIRE(!grant->subject && !grant->added && !grant->continues && !grant->outlives_caller);
        return;
    }
    REQUIRE(!grant->role && grant->scopes.items.count > 0 && grant->ttl_s >= 0);
    REQUIRE(!grant->continues || !grant->trims_scopes);
    struct error error;
    for (size_t i = 0; i < grant->scopes.items.count; i++) {
        const char *scope = grant->scopes.items.items[i];
        bool is_template = grant->scopes.is_template && grant->scopes.is_template[i];
        REQUIRE(is_template ? template_check(scope, TEMPLATE_SCOPE, &error) : is_scope_token(scope));
    }
    for (size_t i = 0; i < grant->added_count; i++)
        REQUIRE(grant->added[i].value && !claim_is_reserved(grant->added[i].name));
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

static void check_entry(const struct trust_policy *policy, const struct rule *rule)
{
    REQUIRE(rule->name && rule->condition_count > 0);
    for (size_t i = 0; i < rule->condition_count; i++) {
        REQUIRE(rule->conditions[i].claim < policy->claim_names.count);
        check_condition(&rule->conditions[i]);
    }
}

/* A guard understands every view that an issuer of its release can write, and loses nothing of it. */
static void check_view(const struct trust_policy *policy, const struct service_policy *service)
{
    struct jwk key = *fixed_key();
    OWNED_TEXT written = { 0 };
    view_write_own(service, &written);
    view_write_shared(policy, "us", &(struct jwks){ &key, 1 }, 0, NULL, &written);
    struct error error;
    struct view *view = view_parse(&written, service->name, &error);
    REQUIRE(view && !view->problem);
    OWNED_TEXT again = { 0 };
    view_write_own(view->service, &again);
    view_write_shared(view->trust, "us", &(struct jwks){ &key, 1 }, 0, NULL, &again);
    REQUIRE(same_text(&written, &again));
    view_free(view);
}

static void check_file(const struct text *input, bool plugin)
{
    OWNED_TRUST_REPORT report = { 0 };
    struct trust_policy *policy =
        trust_file_parse(input, &(struct trust_file_options){ .roles = plugin }, &report);
    REQUIRE((policy != NULL) == (report.errors.count == 0 && report.failed == 0));
    REQUIRE(report.failed + report.overruled_count <= report.test_count);
    for (size_t i = 0; i < report.errors.count; i++)
        require_reason(report.errors.items[i]);
    if (!policy)
        return;
    check_issuers(policy, plugin);
    for (size_t i = 0; i < policy->rule_count; i++) {
        REQUIRE(policy->rules[i].issuer);
        check_entry(policy, &policy->rules[i]);
        check_grant(&policy->rules[i].grant, plugin);
    }
    for (size_t i = 0; i < policy->denial_count; i++)
        check_entry(policy, &policy->denials[i]);
    REQUIRE(policy->denial_count + policy->revocation_count > 0 || report.overruled_count == 0);
    for (size_t i = 0; i < policy->service_count; i++) {
        REQUIRE(!plugin &&
                trust_policy_find_service(policy, policy->services[i]->name) == policy->services[i]);
        check_view(policy, policy->services[i]);
    }
    OWNED_JSON no_claims = json_object_new_object();
    for (size_t i = 0; i < policy->issuer_count; i++) {
        OWNED_MATCHER matcher = matcher_new(policy, &policy->issuers[i], no_claims);
        REQUIRE(!matcher_denial(&matcher) && !matcher_next_rule(&matcher));
    }
    trust_policy_free(policy);
}

/* Whatever a rejected file holds, it only adds entries, and each of them once. */
static void check_salvage(const struct text *input)
{
    CLEANUP(trust_record_free) struct trust_record record = { 0 };
    text_add(&record.file, "{\"issuers\":[{\"url\":\"https://a.test\",\"audiences\":[\"x\"]}],"
                           "\"deny\":[{\"claims\":{\"sub\":\"a\"}}]}");
    struct trust_file_options options = { 0 };
    OWNED_TRUST_REPORT report = { 0 };
    OWNED_TEXT notice = { 0 };
    struct trust_policy *good = must_have(trust_file_parse(&record.file, &options, &report));
    size_t taken = trust_salvage(&record, good, input, &options, &notice);
    REQUIRE(taken == record.salvaged_count);
    struct trust_policy *policy = taken ? trust_file_reread(&record.file, &options, record.salvaged) : NULL;
    if (policy) {
        REQUIRE(policy->issuer_count == 1 && policy->rule_count == 0);
        REQUIRE(policy->denial_count + policy->revocation_count == 1 + record.salvaged_count);
        for (size_t i = 0; i < policy->denial_count; i++)
            check_entry(policy, &policy->denials[i]);
        REQUIRE(!trust_salvage(&record, policy, input, &options, &notice));
    }
    trust_policy_free(policy);
    trust_policy_free(good);
}

void fuzz(const struct text *input)
{
    check_file(input, false);
    check_file(input, true);
    check_salvage(input);
}
