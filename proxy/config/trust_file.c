#include "config/trust_file.h"

#include <strings.h>

#include "config/setting_parsers.h"
#include "config/trust_reader.h"
#include "jose/claims.h"
#include "net/url.h"
#include "trust/rule_index.h"

enum {
    MAX_ISSUERS = 256,
    MAX_RULES = 10000,
    MAX_VALUES = 100000,
    DEFAULT_ATTEMPTS = 5,
    MAX_ATTEMPTS = 1000000
};
#define PLUGIN_CANNOT "the plugin signer cannot enforce this; its Vault role decides"

static void read_resolve(const struct trust_reader *reader, struct issuer_source *source)
{
    static const char *const modes[] = { [RESOLVE_BACKGROUND] = "background",
                                         [RESOLVE_REQUIRED] = "required",
                                         [RESOLVE_ON_DEMAND] = "on-demand" };
    OWNED_STRING mode = reader_string(reader, "resolve", OPTIONAL);
    size_t found = 0;
    while (mode && found < COUNT_OF(modes) && strcasecmp(mode, modes[found]) != 0)
        found++;
    if (found == COUNT_OF(modes))
        reader_mistake(reader, "resolve", "it must be required, background or on-demand");
    if (found == COUNT_OF(modes) || (!mode && json_has(reader->object, "resolve")))
        return; /* without the mode, "attempts" cannot be judged */
    source->resolve = (enum resolve_mode)found;

    int64_t attempts = DEFAULT_ATTEMPTS;
    if (json_has(reader->object, "attempts")) {
        if (source->resolve != RESOLVE_REQUIRED)
            reader_mistake(reader, "attempts", "it applies only with \"resolve\": \"required\"");
        else if (!json_integer(json_member(reader->object, "attempts"), &attempts) || attempts < 0 ||
                 attempts > MAX_ATTEMPTS)
            reader_mistake(reader, "attempts", "it must be a whole number without quotes; 0 waits for ever");
    }
    source->attempts = (unsigned)attempts;
}

static void check_fetched_url(const struct trust_reader *reader, const char *key, const char *text,
                              const struct issuer_source *source)
{
    OWNED_URL url = { 0 };
    struct error error;
    if (!url_parse(text, &url, &error))
        reader_mistake(reader, key, "%s", error.text);
    else if (!url.https && source->bearer_token_file)
        reader_mistake(reader, key, "it must be https, since bearer_token_file is set");
    else if (!url.https && !url.loopback && !source->allow_http)
        reader_mistake(reader, key, "it is plain http; use https, or set \"allow_http\": true");
}

/* NULL after a mistake, so that no later message repeats a password. */
static char *read_issuer_url(const struct trust_reader *reader, const char *key)
{
    char *url = reader_string(reader, key, REQUIRED);
    if (url && !url_is_bare(url)) {
        reader_mistake(reader, key, "an issuer's URL may not have a user, a query or a fragment");
        string_release(&url);
    }
    return url;
}

static void read_source(const struct trust_reader *reader, struct issuer_source *source)
{
    source->url = read_issuer_url(reader, "url");
    source->discovery_url = reader_string(reader, "discovery_url", OPTIONAL);
    source->jwks_url = reader_string(reader, "jwks_url", OPTIONAL);
    source->ca_file = reader_string(reader, "ca_file", OPTIONAL);
    source->bearer_token_file = reader_string(reader, "bearer_token_file", OPTIONAL);
    json_object *allow_http = json_member(reader->object, "allow_http");
    source->allow_http = json_is_true(allow_http);
    if (json_has(reader->object, "allow_http") && !json_object_is_type(allow_http, json_type_boolean))
        reader_mistake(reader, "allow_http", "it must be true or false, without quotes");
    read_resolve(reader, source);

    if (source->url && strstr(source->url, "/" DISCOVERY_PATH))
        reader_mistake(reader, "url", "it must be the issuer itself, as in \"iss\"; drop /" DISCOVERY_PATH);
    if (source->discovery_url && source->jwks_url)
        reader_mistake(reader, "discovery_url", "it is never fetched when jwks_url is set; keep one");
    /* With an override the url is only a name, and is never fetched. */
    if (source->jwks_url)
        check_fetched_url(reader, "jwks_url", source->jwks_url, source);
    else if (source->discovery_url)
        check_fetched_url(reader, "discovery_url", source->discovery_url, source);
    else if (source->url)
        check_fetched_url(reader, "url", source->url, source);
    if (source->bearer_token_file && !source->ca_file)
        reader_mistake(reader, "bearer_token_file",
                       "it needs ca_file, so that the token goes only to this issuer");
}

static void check_against_earlier(const struct trust_reader *reader, const struct trust_policy *policy,
                                  const struct trusted_issuer *issuer)
{
    for (const struct trusted_issuer *other = policy->issuers; other < issuer; other++) {
        const char *prefix = issuer->subject_prefix;
        if (issuer->source.url && same_string(issuer->source.url, other->source.url))
            reader_mistake(reader, "url", "%s is listed twice; merge this with issuers[%td]",
                           issuer->source.url, other - policy->issuers);
        else if (prefix && other->subject_prefix &&
                 (starts_with(prefix, other->subject_prefix) || starts_with(other->subject_prefix, prefix)))
            reader_mistake(reader, "subject_prefix",
                           "it and that of issuers[%td] must not start with one another",
                           other - policy->issuers);
    }
}

static void read_issuer(const struct trust_reader *reader, struct trust_policy *policy, size_t index,
                        bool plugin)
{
    static const char *const keys[] = { "url",           "audiences",      "resolve", "attempts",
                                        "discovery_url", "jwks_url",       "ca_file", "bearer_token_file",
                                        "allow_http",    "subject_prefix", NULL };
    if (!reader_expect_keys(reader, keys))
        return;
    struct trusted_issuer *issuer = &policy->issuers[index];
    read_source(reader, &issuer->source);
    reader_strings(reader, "audiences", REQUIRED, &issuer->audiences);
    issuer->subject_prefix = reader_string(reader, "subject_prefix", OPTIONAL);
    if (plugin && issuer->subject_prefix)
        reader_mistake(reader, "subject_prefix", PLUGIN_CANNOT);
    if (!plugin && policy->issuer_count > 1 && !json_has(reader->object, "subject_prefix"))
        reader_mistake(reader, "subject_prefix",
                       "with several issuers each needs one, as two can have an \"admin\"");
    check_against_earlier(reader, policy, issuer);
}

static void read_alternative(const struct trust_reader *reader, const char *place, json_object *value,
                             struct condition *condition)
{
    if (json_object_is_type(value, json_type_boolean)) {
        *(json_is_true(value) ? &condition->accepts_true : &condition->accepts_false) = true;
    } else if (!json_string(value)) {
        reader_mistake(reader, place,
                       "it must be a string pattern, true, false, or a list of at least one of those");
    } else if (reader_text(reader, place, value)) {
        condition_add_pattern(condition, json_string(value));
    }
}

/* RFC 6901 section 3. */
static bool is_json_pointer(const char *name)
{
    for (const char *tilde = strchr(name, '~'); tilde; tilde = strchr(tilde + 1, '~'))
        if (tilde[1] != '0' && tilde[1] != '1')
            return false;
    return true;
}

static void read_conditions(const struct trust_reader *reader, struct trust_policy *policy, struct rule *rule)
{
    json_object *claims = json_member(reader->object, "claims");
    if (!json_object_is_type(claims, json_type_object) || json_object_object_length(claims) == 0) {
        reader_mistake(reader, "claims",
                       "it must be an object with at least one claim, as in {\"sub\": \"...\"}");
        return;
    }
    rule->conditions = memory_new((size_t)json_object_object_length(claims), sizeof *rule->conditions);
    json_object_object_foreach(claims, name, value) {
        OWNED_STRING place = string_format("claims.%s", name);
        if (!*name || name[0] == ' ' || name[strlen(name) - 1] == ' ')
            reader_mistake(reader, place, "a claim's name may not be empty, or start or end with a space");
        if (name[0] == '/' && !is_json_pointer(name))
            reader_mistake(reader, place, "in a JSON pointer, write ~ as ~0 and / as ~1");
        struct condition *condition = &rule->conditions[rule->condition_count++];
        condition->claim = trust_policy_claim_number(policy, name);
        for (size_t i = 0; i < json_array_length(value); i++)
            read_alternative(reader, place, json_object_array_get_idx(value, i), condition);
        if (json_array_length(value) == 0)
            read_alternative(reader, place, value, condition);
    }
}

static void read_role(const struct trust_reader *reader, struct grant *grant)
{
    static const char *const claims[] = { "scopes", "audiences", "ttl" };
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        if (json_has(reader->object, claims[i]))
            reader_mistake(reader, claims[i], PLUGIN_CANNOT);
    grant->role = reader_string(reader, "role", REQUIRED);
    struct error error;
    if (grant->role && !parse_vault_name(grant->role, NULL, &error))
        reader_mistake(reader, "role", "%s", error.text);
}

static void read_grant(const struct trust_reader *reader, struct grant *grant)
{
    if (json_has(reader->object, "role"))
        reader_mistake(reader, "role", "only the plugin signer has roles; name the scopes instead");
    reader_strings(reader, "scopes", REQUIRED, &grant->scopes);
    for (size_t i = 0; i < grant->scopes.count; i++)
        if (!is_scope_token(grant->scopes.items[i]))
            reader_mistake(reader, "scopes", "\"%.80s\" is not one scope: use ASCII without spaces or quotes",
                           grant->scopes.items[i]);
    reader_strings(reader, "audiences", OPTIONAL, &grant->audiences);
    const char *ttl = json_string_member(reader->object, "ttl");
    int64_t ttl_ms = 0;
    struct error error = { "it must be a duration in quotes, as in \"15m\"" };
    if (json_has(reader->object, "ttl") && (!ttl || !parse_lifetime(ttl, &ttl_ms, &error)))
        reader_mistake(reader, "ttl", "%s", error.text);
    grant->ttl_s = ttl_ms / 1000;
}

static void read_rule(const struct trust_reader *reader, struct trust_policy *policy, size_t index,
                      bool plugin)
{
    static const char *const keys[] = {
        "name", "issuer", "claims", "scopes", "audiences", "ttl", "role", NULL
    };
    if (!reader_expect_keys(reader, keys))
        return;
    struct rule *rule = &policy->rules[index];
    rule->name = reader_string(reader, "name", OPTIONAL);
    for (size_t i = 0; rule->name && i < index; i++)
        if (same_string(rule->name, policy->rules[i].name))
            reader_mistake(reader, "name", "rules[%zu] has it too; the audit log needs them apart", i);
    if (!rule->name)
        rule->name = string_copy(reader->place);
    OWNED_STRING issuer = read_issuer_url(reader, "issuer");
    rule->issuer = issuer ? trust_policy_find_issuer(policy, issuer) : NULL;
    if (issuer && !rule->issuer)
        reader_mistake(reader, "issuer",
                       "%.200s is not the url of any entry in \"issuers\"; they must match exactly", issuer);
    read_conditions(reader, policy, rule);
    (plugin ? read_role : read_grant)(reader, &rule->grant);
}

static size_t list_length(const struct trust_reader *top, const char *key, size_t least, size_t most)
{
    json_object *list = json_member(top->object, key);
    size_t length = json_array_length(list);
    if (json_object_is_type(list, json_type_array) && length >= least && length <= most)
        return length;
    reader_mistake(top, key, "it must be a list of %zu to %zu objects", least, most);
    return 0;
}

static struct trust_reader element_reader(const struct trust_reader *top, const char *key, size_t index)
{
    struct trust_reader reader = { .object = json_object_array_get_idx(json_member(top->object, key), index),
                                   .mistakes = top->mistakes };
    (void)snprintf(reader.place, sizeof reader.place, "%s[%u]", key, (unsigned)index);
    return reader;
}

struct trust_policy *trust_file_parse(const struct text *text, bool plugin, struct strings *mistakes)
{
    struct error error;
    OWNED_JSON document = json_parse_object(text, &(struct json_rules){ .max_values = MAX_VALUES }, &error);
    if (!document) {
        strings_add(mistakes, error.text);
        return NULL;
    }
    OWNED_STRINGS found = { 0 };
    struct trust_reader top = { .object = document, .mistakes = &found };
    reader_expect_keys(&top, (const char *const[]){ "issuers", "rules", NULL });
    size_t issuer_count = list_length(&top, "issuers", 1, MAX_ISSUERS);
    struct trust_policy *policy = trust_policy_new(issuer_count, list_length(&top, "rules", 0, MAX_RULES));
    for (size_t i = 0; i < policy->issuer_count; i++) {
        struct trust_reader reader = element_reader(&top, "issuers", i);
        read_issuer(&reader, policy, i, plugin);
    }
    for (size_t i = 0; i < policy->rule_count; i++) {
        struct trust_reader reader = element_reader(&top, "rules", i);
        read_rule(&reader, policy, i, plugin);
    }
    if (found.count == 0) {
        rule_index_build(policy);
        return policy;
    }
    strings_add_all(mistakes, &found);
    trust_policy_free(policy);
    return NULL;
}
