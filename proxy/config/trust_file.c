#include "config/trust_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/json_text.h"
#include "base/string_list.h"
#include "config/setting_parsers.h"
#include "config/trust_reader.h"
#include "jose/claims.h"
#include "net/url.h"
#include "trust/rules.h"

enum {
    MAX_ISSUERS = 256,
    MAX_RULES = 10000,
    MAX_VALUES = 100000,
    DEFAULT_ATTEMPTS = 5,
    MAX_ATTEMPTS = 1000000
};
#define PLUGIN_CANNOT "the plugin signer cannot enforce this; its Vault role decides"

/* What reading the rules has to remember from one to the next. */
struct names_seen {
    char **rule_names; /* by the rule's number */
    struct string_index rules;
    struct string_index claims; /* into the policy's claim_names */
};

static bool read_attempts(const char *value, unsigned *out)
{
    char *end = NULL;
    long long attempts = strtoll(value, &end, 10);
    *out = (unsigned)attempts;
    return end == json_text_end(value) && attempts >= 0 && attempts <= MAX_ATTEMPTS;
}

static void read_resolve(const struct trust_reader *reader, struct issuer_source *source)
{
    static const char *const modes[] = { [RESOLVE_BACKGROUND] = "background",
                                         [RESOLVE_REQUIRED] = "required",
                                         [RESOLVE_ON_DEMAND] = "on-demand" };
    const char *mode = reader_string(reader, "resolve", OPTIONAL);
    size_t found = 0;
    while (mode && found < COUNT_OF(modes) && strcasecmp(mode, modes[found]) != 0)
        found++;
    if (found == COUNT_OF(modes))
        reader_error(reader, "resolve", "it must be required, background or on-demand");
    if (found == COUNT_OF(modes) || (!mode && reader_value(reader, "resolve")))
        return; /* without the mode, "attempts" cannot be judged */
    source->resolve = (enum resolve_mode)found;

    source->attempts = DEFAULT_ATTEMPTS;
    const char *attempts = reader_value(reader, "attempts");
    if (attempts && source->resolve != RESOLVE_REQUIRED)
        reader_error(reader, "attempts", "it applies only with \"resolve\": \"required\"");
    else if (attempts && !read_attempts(attempts, &source->attempts))
        reader_error(reader, "attempts", "it must be a whole number without quotes; 0 waits for ever");
}

static void check_fetched_url(const struct trust_reader *reader, const char *key, const char *text,
                              const struct issuer_source *source)
{
    OWNED_URL url = { 0 };
    struct error error;
    if (!url_parse(text, &url, &error))
        reader_error(reader, key, "%s", error.text);
    else if (!url.https && source->bearer_token_file)
        reader_error(reader, key, "it must be https, since bearer_token_file is set");
    else if (!url.https && !url.loopback && !source->allow_http)
        reader_error(reader, key, "it is plain http; use https, or set \"allow_http\": true");
}

/* NULL after an error, so that no later message repeats a password. */
static char *read_issuer_url(const struct trust_reader *reader, const char *key)
{
    char *url = reader_string(reader, key, REQUIRED);
    if (url && !url_is_bare(url)) {
        reader_error(reader, key, "an issuer's URL may not have a user, a query or a fragment");
        return NULL;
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
    const char *allow_http = reader_value(reader, "allow_http");
    source->allow_http = json_text_is(allow_http, 't');
    if (allow_http && !source->allow_http && !json_text_is(allow_http, 'f'))
        reader_error(reader, "allow_http", "it must be true or false, without quotes");
    read_resolve(reader, source);

    if (source->url && strstr(source->url, "/" DISCOVERY_PATH))
        reader_error(reader, "url", "it must be the issuer itself, as in \"iss\"; drop /" DISCOVERY_PATH);
    if (source->discovery_url && source->jwks_url)
        reader_error(reader, "discovery_url", "it is never fetched when jwks_url is set; keep one");
    /* With an override the url is only a name, and is never fetched. */
    if (source->jwks_url)
        check_fetched_url(reader, "jwks_url", source->jwks_url, source);
    else if (source->discovery_url)
        check_fetched_url(reader, "discovery_url", source->discovery_url, source);
    else if (source->url)
        check_fetched_url(reader, "url", source->url, source);
    if (source->bearer_token_file && !source->ca_file)
        reader_error(reader, "bearer_token_file",
                     "it needs ca_file, so that the token goes only to this issuer");
}

static void check_against_earlier(const struct trust_reader *reader, const struct trust_policy *policy,
                                  const struct trusted_issuer *issuer)
{
    for (const struct trusted_issuer *other = policy->issuers; other < issuer; other++) {
        const char *prefix = issuer->subject_prefix;
        if (issuer->source.url && same_string(issuer->source.url, other->source.url))
            reader_error(reader, "url", "%s is listed twice; merge this with issuers[%td]",
                         issuer->source.url, other - policy->issuers);
        else if (prefix && other->subject_prefix &&
                 (starts_with(prefix, other->subject_prefix) || starts_with(other->subject_prefix, prefix)))
            reader_error(reader, "subject_prefix",
                         "it and that of issuers[%td] must not start with one another",
                         other - policy->issuers);
    }
}

static void read_issuer(struct trust_reader *reader, struct trust_policy *policy, size_t index, bool plugin)
{
    static const char *const keys[] = { "url",           "audiences",      "resolve", "attempts",
                                        "discovery_url", "jwks_url",       "ca_file", "bearer_token_file",
                                        "allow_http",    "subject_prefix", NULL };
    if (!reader_expect_keys(reader, keys))
        return;
    struct trusted_issuer *issuer = &policy->issuers[index];
    read_source(reader, &issuer->source);
    issuer->audiences = reader_strings(reader, "audiences", REQUIRED);
    issuer->subject_prefix = reader_string(reader, "subject_prefix", OPTIONAL);
    if (plugin && issuer->subject_prefix)
        reader_error(reader, "subject_prefix", PLUGIN_CANNOT);
    if (!plugin && policy->issuer_count > 1 && !reader_value(reader, "subject_prefix"))
        reader_error(reader, "subject_prefix",
                     "with several issuers each needs one, as two can have an \"admin\"");
    check_against_earlier(reader, policy, issuer);
}

static void claim_error(const struct trust_reader *reader, const char *name, const char *problem)
{
    char place[96];
    (void)snprintf(place, sizeof place, "claims.%.80s", name);
    reader_error(reader, place, "%s", problem);
}

/* As json-c prints it. NULL unless `value` is a whole number within 64 bits. */
static char *read_integer(const struct trust_reader *reader, const char *value)
{
    char *end = NULL;
    errno = 0;
    bool zero = *value == '-' ? strtoll(value, &end, 10) == 0 : strtoull(value, &end, 10) == 0;
    if (errno != 0 || end != json_text_end(value))
        return NULL;
    value += zero && *value == '-';
    return memcpy(arena_bytes(reader->arena, (size_t)(end - value) + 1), value, (size_t)(end - value));
}

/* The pattern in {"word": PATTERN}, or NULL. */
static char *read_word(const struct trust_reader *reader, const char *value)
{
    if (json_text_count(value) != 2)
        return NULL;
    OWNED_STRING key = json_text_copy(json_text_first(value));
    return same_string(key, "word") ? reader_decode(reader, json_text_next(json_text_first(value))) : NULL;
}

static void read_alternative(const struct trust_reader *reader, const char *name, const char *value,
                             struct condition *condition)
{
    if (json_text_is(value, 't') || json_text_is(value, 'f')) {
        *(json_text_is(value, 't') ? &condition->accepts_true : &condition->accepts_false) = true;
        return;
    }
    enum pattern_kind kind = *value == '{'                      ? PATTERN_WORD
                             : *value == '-' || isdigit(*value) ? PATTERN_INTEGER
                                                                : PATTERN_STRING;
    char *text = (kind == PATTERN_WORD      ? read_word
                  : kind == PATTERN_INTEGER ? read_integer
                                            : reader_decode)(reader, value);
    if (!text && kind == PATTERN_INTEGER)
        claim_error(reader, name,
                    "a number must be whole, within 64 bits, and without a point or an exponent");
    else if (!text)
        claim_error(
            reader, name,
            "it must be a string pattern, true, false, a whole number, {\"word\": PATTERN}, or a list "
            "of at least one of those");
    else if (text_error(text))
        claim_error(reader, name, text_error(text));
    else if (kind == PATTERN_WORD && strchr(text, ' '))
        claim_error(reader, name, "a word has no space; list several words to accept any of them");
    else
        condition->patterns[condition->pattern_count++] =
            (struct pattern){ text, (uint32_t)strcspn(text, "*"), kind };
}

static void read_alternatives(const struct trust_reader *reader, const char *name, const char *value,
                              struct condition *condition)
{
    size_t listed = json_text_is(value, '[') ? json_text_count(value) : 0;
    condition->patterns = arena_array(reader->arena, listed ? listed : 1, sizeof *condition->patterns);
    if (listed == 0)
        read_alternative(reader, name, value, condition);
    else
        for (const char *each = json_text_first(value); each; each = json_text_next(each))
            read_alternative(reader, name, each, condition);
}

/* RFC 6901 section 3. */
static bool is_json_pointer(const char *name)
{
    for (const char *tilde = strchr(name, '~'); tilde; tilde = strchr(tilde + 1, '~'))
        if (tilde[1] != '0' && tilde[1] != '1')
            return false;
    return true;
}

static uint32_t claim_number(struct strings *names, struct string_index *index, char *name)
{
    names->items[names->count] = name;
    size_t number = string_index_add(index, names->items, names->count);
    if (number == names->count) /* one place is always spare, for the next to be tried */
        names->items = memory_grow(names->items, ++names->count, sizeof name);
    return (uint32_t)number;
}

static void read_conditions(const struct trust_reader *reader, struct trust_policy *policy, struct rule *rule,
                            struct names_seen *seen)
{
    const char *claims = reader_value(reader, "claims");
    if (!json_text_is(claims, '{') || !json_text_first(claims)) {
        reader_error(reader, "claims",
                     "it must be an object with at least one claim, as in {\"sub\": \"...\"}");
        return;
    }
    rule->conditions = arena_array(reader->arena, json_text_count(claims) / 2, sizeof *rule->conditions);
    for (const char *key = json_text_first(claims), *value; key; key = json_text_next(value)) {
        value = json_text_next(key);
        char *name = reader_decode(reader, key);
        if (!*name || name[0] == ' ' || name[strlen(name) - 1] == ' ')
            claim_error(reader, name, "a claim's name may not be empty, or start or end with a space");
        if (name[0] == '/' && !is_json_pointer(name))
            claim_error(reader, name, "in a JSON pointer, write ~ as ~0 and / as ~1");
        struct condition *condition = &rule->conditions[rule->condition_count++];
        condition->claim = claim_number(&policy->claim_names, &seen->claims, name);
        read_alternatives(reader, name, value, condition);
    }
}

static void read_role(const struct trust_reader *reader, struct grant *grant)
{
    static const char *const claims[] = { "scopes", "audiences", "ttl" };
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        if (reader_value(reader, claims[i]))
            reader_error(reader, claims[i], PLUGIN_CANNOT);
    grant->role = reader_string(reader, "role", REQUIRED);
    struct error error;
    if (grant->role && !parse_vault_name(grant->role, NULL, &error))
        reader_error(reader, "role", "%s", error.text);
}

static void read_grant(const struct trust_reader *reader, struct grant *grant)
{
    if (reader_value(reader, "role"))
        reader_error(reader, "role", "only the plugin signer has roles; name the scopes instead");
    grant->scopes = reader_strings(reader, "scopes", REQUIRED);
    for (size_t i = 0; i < grant->scopes.count; i++)
        if (!is_scope_token(grant->scopes.items[i]))
            reader_error(reader, "scopes", "\"%.80s\" is not one scope: use ASCII without spaces or quotes",
                         grant->scopes.items[i]);
    grant->audiences = reader_strings(reader, "audiences", OPTIONAL);
    const char *ttl = reader_decode(reader, reader_value(reader, "ttl"));
    int64_t ttl_ms = 0;
    struct error error = { "it must be a duration in quotes, as in \"15m\"" };
    if (reader_value(reader, "ttl") && (!ttl || !parse_lifetime(ttl, &ttl_ms, &error)))
        reader_error(reader, "ttl", "%s", error.text);
    grant->ttl_s = ttl_ms / 1000;
}

static char *read_rule_name(const struct trust_reader *reader, size_t index, struct names_seen *seen)
{
    char *given = reader_string(reader, "name", OPTIONAL);
    size_t size = strlen(reader->place) + 1;
    seen->rule_names[index] = given ? given : memcpy(arena_bytes(reader->arena, size), reader->place, size);
    size_t first = string_index_add(&seen->rules, seen->rule_names, index);
    if (given && first != index)
        reader_error(reader, "name", "rules[%zu] has it too; the audit log needs them apart", first);
    return seen->rule_names[index];
}

static void read_rule(struct trust_reader *reader, struct trust_policy *policy, size_t index, bool plugin,
                      struct names_seen *seen)
{
    static const char *const keys[] = {
        "name", "issuer", "claims", "scopes", "audiences", "ttl", "role", NULL
    };
    if (!reader_expect_keys(reader, keys))
        return;
    struct rule *rule = &policy->rules[index];
    rule->name = read_rule_name(reader, index, seen);
    const char *issuer = read_issuer_url(reader, "issuer");
    rule->issuer = issuer ? trust_policy_find_issuer(policy, issuer) : NULL;
    if (issuer && !rule->issuer)
        reader_error(reader, "issuer",
                     "%.200s is not the url of any entry in \"issuers\"; they must match exactly", issuer);
    read_conditions(reader, policy, rule, seen);
    (plugin ? read_role : read_grant)(reader, &rule->grant);
}

/* An empty or absent list admits nobody. Refusing it would leave the last callers admitted. */
static size_t list_length(const struct trust_reader *top, const char *key, size_t most)
{
    const char *list = reader_value(top, key);
    size_t length = json_text_is(list, '[') ? json_text_count(list) : 0;
    if (!list || (json_text_is(list, '[') && length <= most))
        return length;
    reader_error(top, key, "it must be a list of 0 to %zu objects", most);
    return 0;
}

/* Moves `reader` on to that element of the list, from the one before. */
static void next_element(struct trust_reader *reader, const struct trust_reader *top, const char *key,
                         size_t index)
{
    const char *element = index ? json_text_next(reader->object) : json_text_first(reader_value(top, key));
    *reader = (struct trust_reader){ .object = element, .errors = top->errors, .arena = top->arena };
    (void)snprintf(reader->place, sizeof reader->place, "%s[%u]", key, (unsigned)index);
}

/* Returns a policy with all of its issuers, and room for its rules. */
static struct trust_policy *read_issuers(struct trust_reader *top, bool plugin)
{
    static const char *const keys[] = { "issuers", "rules", NULL };
    reader_expect_keys(top, keys);
    size_t issuer_count = list_length(top, "issuers", MAX_ISSUERS);
    struct trust_policy *policy = trust_policy_new(issuer_count, list_length(top, "rules", MAX_RULES));
    top->arena = &policy->arena;
    struct trust_reader reader = { 0 };
    for (size_t i = 0; i < policy->issuer_count; i++) {
        next_element(&reader, top, "issuers", i);
        read_issuer(&reader, policy, i, plugin);
    }
    return policy;
}

static void read_rules(const struct trust_reader *top, struct trust_policy *policy, bool plugin)
{
    struct trust_reader reader = { 0 };
    struct names_seen seen = { .rule_names = memory_new(policy->rule_count, sizeof *seen.rule_names) };
    policy->claim_names.items = memory_grow(NULL, 0, sizeof *policy->claim_names.items);
    for (size_t i = 0; i < policy->rule_count; i++) {
        next_element(&reader, top, "rules", i);
        read_rule(&reader, policy, i, plugin, &seen);
    }
    memory_free(seen.rule_names);
    string_index_free(&seen.rules);
    string_index_free(&seen.claims);
}

static bool scan(const struct text *text, struct error *error)
{
    return json_scan(&(struct json_scan){ .max_values = MAX_VALUES, .refuse_repeated_keys = true }, text,
                     error);
}

struct trust_policy *trust_file_parse(const struct text *text, bool plugin, struct strings *errors)
{
    struct error error;
    if (!scan(text, &error)) {
        strings_add(errors, error.text);
        return NULL;
    }
    OWNED_STRINGS found = { 0 };
    struct trust_reader top = { .object = json_text_token(text->data), .errors = &found };
    struct trust_policy *policy = read_issuers(&top, plugin);
    read_rules(&top, policy, plugin);
    if (found.count == 0) {
        rules_prepare(policy);
        return policy;
    }
    strings_add_all(errors, &found);
    trust_policy_free(policy);
    return NULL;
}

bool trust_file_list_issuers(const struct text *text, bool plugin, struct strings *urls)
{
    struct error error;
    if (!scan(text, &error))
        return false;
    OWNED_STRINGS found = { 0 };
    struct trust_reader top = { .object = json_text_token(text->data), .errors = &found };
    struct trust_policy *policy = read_issuers(&top, plugin);
    for (size_t i = 0; found.count == 0 && i < policy->issuer_count; i++)
        strings_add(urls, policy->issuers[i].source.url);
    trust_policy_free(policy);
    return found.count == 0;
}
