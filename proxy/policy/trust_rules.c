/* Reads the entries of the trust file that match claims: rules, deny entries and revocations. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "config/setting_parsers.h"
#include "jose/claims.h"
#include "policy/trust_sections.h"

enum { MAX_RULES = 10000, MAX_DENIALS = 10000, MAX_REVOCATIONS = 10000 };

/* What reading has to remember from one entry to the next. */
struct names_seen {
    char **entry_names; /* by the entry's number in its list */
    struct string_index entries;
    struct string_index claims; /* into the policy's claim_names */
};

/* Conditions */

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
    return json_text_count(value) == 2 ? reader_decode(reader, member_named(value, "word")) : NULL;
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

static uint32_t claim_number(struct strings *names, struct string_index *index, char *name)
{
    names->items[names->count] = name;
    size_t number = string_index_add(index, names->items, names->count);
    if (number == names->count) /* one place is always spare, for the next to be tried */
        names->items = memory_grow(names->items, ++names->count, sizeof name);
    return (uint32_t)number;
}

static void read_conditions(const struct trust_reader *reader, struct trust_policy *policy, struct rule *rule,
                            struct names_seen *seen, bool grants)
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
        if (claim_name_error(name))
            claim_error(reader, name, claim_name_error(name));
        struct condition *condition = &rule->conditions[rule->condition_count++];
        condition->claim = claim_number(&policy->claim_names, &seen->claims, name);
        read_alternatives(reader, name, value, condition);
        const char *problem = trust_name_cluster(policy, condition, grants);
        if (problem)
            reader_error(reader, "claims", "%s", problem);
    }
}

/* Grants */

static void read_role(const struct trust_reader *reader, struct grant *grant)
{
    static const char *const claims[] = { "scopes",     "audiences", "ttl",         "subject",
                                          "add_claims", "continue",  "trim_scopes", "outlive_caller" };
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        if (reader_value(reader, claims[i]))
            reader_error(reader, claims[i], PLUGIN_CANNOT);
    grant->role = reader_string(reader, "role", REQUIRED);
    struct error error;
    if (grant->role && !parse_vault_name(grant->role, NULL, &error))
        reader_error(reader, "role", "%s", error.text);
}

static void read_added_claim(const struct trust_reader *reader, const char *value, struct added_claim *claim)
{
    OWNED_STRING place = string_format("add_claims.%.60s", claim->name);
    if (text_error(claim->name))
        reader_error(
            reader, place,
            "a claim's name may not be empty, start or end with a space, or hold a control character");
    else if (claim_is_reserved(claim->name))
        reader_error(
            reader, place,
            "that claim is reserved; use \"subject\", \"scopes\", \"audiences\" or \"ttl\", or another name");
    claim->is_template = member_named(value, "template") != NULL;
    if (claim->is_template) {
        claim->value = reader_template(reader, place, value, TEMPLATE_CLAIM);
        return;
    }
    const char *first_key = json_text_is(value, '{') ? reader_decode(reader, json_text_first(value)) : NULL;
    if (first_key && strcasecmp(first_key, "template") == 0)
        reader_error(reader, place, "write \"template\" in lower case");
    OWNED_JSON parsed = reader_parse(reader, place, value, TOKEN_MAX_SIZE);
    const char *compact = json_as_text(json_member(parsed, "value"));
    claim->value = memcpy(arena_bytes(reader->arena, strlen(compact) + 1), compact, strlen(compact));
}

static void read_added_claims(const struct trust_reader *reader, struct grant *grant)
{
    const char *claims = reader_value(reader, "add_claims");
    if (!json_text_is(claims, '{') || !json_text_first(claims)) {
        if (claims)
            reader_error(reader, "add_claims",
                         "it must be an object with at least one claim, as in {\"tier\": \"gold\"}");
        return;
    }
    grant->added = arena_array(reader->arena, json_text_count(claims) / 2, sizeof *grant->added);
    for (const char *key = json_text_first(claims), *value; key; key = json_text_next(value)) {
        value = json_text_next(key);
        struct added_claim *claim = &grant->added[grant->added_count++];
        claim->name = reader_decode(reader, key);
        read_added_claim(reader, value, claim);
    }
}

static void read_grant(const struct trust_reader *reader, struct grant *grant)
{
    if (reader_value(reader, "role"))
        reader_error(reader, "role", "only the plugin signer has roles; name the scopes instead");
    grant->scopes = reader_granted_list(reader, "scopes", REQUIRED, TEMPLATE_SCOPE);
    const struct granted_list *scopes = &grant->scopes;
    for (size_t i = 0; i < scopes->items.count; i++)
        if (!(scopes->is_template && scopes->is_template[i]) && !is_scope_token(scopes->items.items[i]))
            reader_error(reader, "scopes", "\"%.80s\" is not one scope: use ASCII without spaces or quotes",
                         scopes->items.items[i]);
    grant->audiences = reader_granted_list(reader, "audiences", OPTIONAL, TEMPLATE_NAME);
    const char *ttl = reader_decode(reader, reader_value(reader, "ttl"));
    int64_t ttl_ms = 0;
    struct error error = { "it must be a duration in quotes, as in \"15m\"" };
    if (reader_value(reader, "ttl") && (!ttl || !parse_lifetime(ttl, &ttl_ms, &error)))
        reader_error(reader, "ttl", "%s", error.text);
    grant->ttl_s = ttl_ms / 1000;

    const char *subject = reader_value(reader, "subject");
    grant->subject_is_template = json_text_is(subject, '{');
    grant->subject = grant->subject_is_template ? reader_template(reader, "subject", subject, TEMPLATE_NAME)
                                                : reader_string(reader, "subject", OPTIONAL);
    read_added_claims(reader, grant);
    grant->continues = reader_boolean(reader, "continue");
    grant->trims_scopes = reader_boolean(reader, "trim_scopes");
    grant->outlives_caller = reader_boolean(reader, "outlive_caller");
    if (grant->continues && grant->trims_scopes)
        reader_error(reader, "trim_scopes",
                     "it cannot stand beside \"continue\": both say what to do with a request for more");
}

/* Entries */

static char *read_name(const struct trust_reader *reader, size_t index, struct names_seen *seen)
{
    char *given = reader_string(reader, "name", OPTIONAL);
    size_t size = strlen(reader->place) + 1;
    seen->entry_names[index] = given ? given : memcpy(arena_bytes(reader->arena, size), reader->place, size);
    size_t first = string_index_add(&seen->entries, seen->entry_names, index);
    if (given && first != index)
        reader_error(reader, "name", "%.*s[%zu] has it too; the audit log needs them apart",
                     (int)strcspn(reader->place, "["), reader->place, first);
    return seen->entry_names[index];
}

struct entry_context {
    const struct trust_file_options *options;
    struct trust_policy *policy;
    struct names_seen *seen;
};

static const struct trusted_issuer *read_issuer(const struct trust_reader *reader,
                                                const struct entry_context *context, enum presence presence)
{
    const char *url = reader_issuer_url(reader, "issuer", presence);
    const struct trusted_issuer *issuer = url ? trust_policy_find_named(context->policy, url) : NULL;
    if (url && !issuer)
        reader_error(reader, "issuer",
                     "%.200s is not the url of any entry in \"issuers\"; they must match exactly", url);
    return issuer;
}

#define YEAR_1000 INT64_C(-30610224000)

static int64_t read_issued_before(const struct trust_reader *reader)
{
    const char *time = reader_string(reader, "issued_before", OPTIONAL);
    int64_t seconds = INT64_MAX;
    const char *fraction = time ? strchr(time, '.') : NULL;
    if (time && (!timestamp_parse(time, &seconds) || seconds < YEAR_1000))
        reader_error(
            reader, "issued_before",
            "\"%.60s\" is not a time; write a real date with the full year, a time and a zone, as in "
            "2026-01-02T03:04:05Z",
            time);
    else if (fraction && isdigit(fraction[1 + strspn(fraction + 1, "0")]))
        seconds++; /* `iat` is in whole seconds, so that second is in doubt */
    return seconds;
}

/* Each reads an entry, but for its name. */

static void read_rule(const struct trust_reader *reader, const struct entry_context *context,
                      struct rule *entry)
{
    entry->issuer = read_issuer(reader, context, REQUIRED);
    read_conditions(reader, context->policy, entry, context->seen, true);
    (context->options->roles ? read_role : read_grant)(reader, &entry->grant);
    int64_t longest = context->options->longest_ttl_s;
    if (longest > 0 && entry->grant.ttl_s > longest)
        reader_error(reader, "ttl", LONGER_THAN_ROTATION, duration_format(longest * 1000).text);
    if (entry->grant.outlives_caller && entry->issuer &&
        same_string(entry->issuer->source.url, context->options->own_issuer))
        reader_error(reader, "outlive_caller",
                     "the issuer is our own TOKEN_ISSUER, so a token could renew itself for ever");
}

static void read_denial(const struct trust_reader *reader, const struct entry_context *context,
                        struct rule *entry)
{
    entry->issuer = read_issuer(reader, context, OPTIONAL);
    read_conditions(reader, context->policy, entry, context->seen, false);
}

static void read_revocation(const struct trust_reader *reader, const struct entry_context *context,
                            struct rule *entry)
{
    if (context->options->roles)
        reader_error(reader, NULL, "the plugin signer's tokens are not ours to revoke; use \"deny\"");
    entry->issued_before = read_issued_before(reader);
    if (reader_value(reader, "claims") || !reader_value(reader, "issued_before"))
        read_conditions(reader, context->policy, entry, context->seen, false);
}

struct section {
    const char *key;
    size_t most;
    const char *const *keys;
    void (*read)(const struct trust_reader *reader, const struct entry_context *context, struct rule *entry);
};

static const char *const deny_keys[] = { "name", "issuer", "claims", NULL };
static const char *const revoked_keys[] = { "name", "claims", "issued_before", NULL };
static const struct section denials = { "deny", MAX_DENIALS, deny_keys, read_denial };
static const struct section revocations = { "revoked", MAX_REVOCATIONS, revoked_keys, read_revocation };

static struct rule *read_section(const struct trust_reader *top, const struct section *section,
                                 const struct entry_context *context, size_t *count)
{
    struct names_seen *seen = context->seen;
    *count = reader_list_length(top, section->key, section->most);
    struct rule *entries = arena_array(top->arena, *count, sizeof *entries);
    seen->entry_names = memory_new(*count, sizeof *seen->entry_names);
    struct trust_reader reader = { 0 };
    for (size_t i = 0; i < *count; i++) {
        reader_next_element(&reader, top, section->key, i);
        if (!reader_expect_keys(&reader, section->keys))
            continue;
        entries[i].name = read_name(&reader, i, seen);
        section->read(&reader, context, &entries[i]);
    }
    memory_free(seen->entry_names);
    string_index_free(&seen->entries);
    return entries;
}

void trust_read_rules(const struct trust_reader *top, const struct trust_file_options *options,
                      struct trust_policy *policy)
{
    static const char *const rule_keys[] = { "name",       "issuer",   "claims",      "scopes",
                                             "audiences",  "ttl",      "role",        "subject",
                                             "add_claims", "continue", "trim_scopes", "outlive_caller",
                                             NULL };
    static const struct section rules = { "rules", MAX_RULES, rule_keys, read_rule };
    struct names_seen seen = { 0 };
    struct entry_context context = { options, policy, &seen };
    policy->claim_names.items = memory_grow(NULL, 0, sizeof *policy->claim_names.items);
    policy->rules = read_section(top, &rules, &context, &policy->rule_count);
    policy->denials = read_section(top, &denials, &context, &policy->denial_count);
    policy->revocations = read_section(top, &revocations, &context, &policy->revocation_count);
    string_index_free(&seen.claims);
}

bool trust_append_entries(struct trust_policy *policy, const struct trust_file_options *options,
                          enum restriction kind, const struct salvaged_entries *more)
{
    const struct section *section = kind == RESTRICTION_DENY ? &denials : &revocations;
    struct rule **list = kind == RESTRICTION_DENY ? &policy->denials : &policy->revocations;
    size_t *count = kind == RESTRICTION_DENY ? &policy->denial_count : &policy->revocation_count;
    struct rule *entries = arena_array(&policy->arena, *count + more->texts.count, sizeof *entries);
    *list = *count > 0 ? memcpy(entries, *list, *count * sizeof *entries) : entries;

    struct names_seen seen = { 0 };
    for (size_t i = 0; i < policy->claim_names.count; i++)
        string_index_add(&seen.claims, policy->claim_names.items, i);
    OWNED_STRINGS errors = { 0 };
    for (size_t i = 0; i < more->texts.count; i++) {
        struct trust_reader reader = { .object = more->texts.items[i],
                                       .errors = &errors,
                                       .arena = &policy->arena };
        if (!reader_expect_keys(&reader, section->keys))
            continue;
        struct rule *entry = &entries[(*count)++];
        const char *place = more->places.items[i];
        entry->name = reader_string(&reader, "name", OPTIONAL);
        if (!entry->name)
            entry->name = memcpy(arena_bytes(&policy->arena, strlen(place) + 1), place, strlen(place));
        section->read(&reader, &(struct entry_context){ options, policy, &seen }, entry);
    }
    string_index_free(&seen.claims);
    return errors.count == 0;
}
