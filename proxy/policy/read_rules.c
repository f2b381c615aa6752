/* Reads the entries of the trust file that match claims: rules, deny entries and revocations. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "jose/claims.h"
#include "net/url.h"
#include "policy/sections.h"

enum { MAX_ENTRIES = 10000 }; /* in each of the three lists */

/* Conditions */

/* As json-c prints it. NULL unless `value` is a whole number within 64 bits. */
static char *read_integer(const struct reader *reader, const char *value)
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
static char *read_word(const struct reader *reader, const char *value)
{
    return json_text_count(value) == 2 ? reader_decode(reader, member_named(value, "word")) : NULL;
}

static void read_alternative(const struct reader *reader, const char *value, struct condition *condition)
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
        reader_error(reader, condition->name, "%s",
                     "a number must be whole, within 64 bits, and without a point or an exponent");
    else if (!text)
        reader_error(
            reader, condition->name, "%s",
            "it must be a string pattern, true, false, a whole number, {\"word\": PATTERN}, or a list "
            "of at least one of those");
    else if (text_error(text))
        reader_error(reader, condition->name, "%s", text_error(text));
    else if (kind == PATTERN_WORD && strchr(text, ' '))
        reader_error(reader, condition->name, "%s",
                     "a word has no space; list several words to accept any of them");
    else
        condition->patterns[condition->pattern_count++] =
            (struct pattern){ text, (uint32_t)strcspn(text, "*"), kind };
}

static void read_alternatives(const struct reader *reader, const char *value, struct condition *condition)
{
    size_t listed = json_text_is(value, '[') ? json_text_count(value) : 0;
    condition->patterns = arena_array(reader->arena, listed ? listed : 1, sizeof *condition->patterns);
    if (listed == 0)
        read_alternative(reader, value, condition);
    else
        for (const char *each = json_text_first(value); each; each = json_text_next(each))
            read_alternative(reader, each, condition);
}

void read_conditions(const struct reader *reader, const char *member, struct rule *rule, bool grants)
{
    const char *claims = reader_value(reader, member);
    if (!json_text_is(claims, '{') || !json_text_first(claims)) {
        reader_error(reader, member,
                     "it must be an object with at least one claim, as in {\"sub\": \"...\"}");
        return;
    }
    struct reader inner = reader_of_member(reader, member);
    rule->conditions = arena_array(reader->arena, json_text_count(claims) / 2, sizeof *rule->conditions);
    for (const char *key = json_text_first(claims), *value; key; key = json_text_next(value)) {
        value = json_text_next(key);
        struct condition *condition = &rule->conditions[rule->condition_count++];
        condition->name = reader_decode(reader, key);
        if (claim_name_error(condition->name))
            reader_error(&inner, condition->name, "%s", claim_name_error(condition->name));
        read_alternatives(&inner, value, condition);
        const char *problem = name_cluster(reader->policy, condition, grants);
        if (problem)
            reader_error(reader, member, "%s", problem);
    }
}

/* Grants */

static void read_role(const struct reader *reader, struct grant *grant)
{
    static const char *const claims[] = { "scopes",      "audiences",      "ttl",
                                          "subject",     "add_claims",     "continue",
                                          "trim_scopes", "outlive_caller", NULL };
    reader_refuse_keys(reader, claims, PLUGIN_CANNOT);
    grant->role = reader_string(reader, "role", REQUIRED);
    if (grant->role && !is_plain_name(grant->role))
        reader_error(reader, "role", "\"%.80s\" is not a name; use letters, digits and - _ .", grant->role);
}

static void read_added_claim(const struct reader *reader, const char *value, struct added_claim *claim)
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
    claim->value = policy_copy(reader->policy, json_as_text(json_member(parsed, "value")));
}

static void read_added_claims(const struct reader *reader, struct grant *grant)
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

static int64_t read_ttl(const struct reader *reader)
{
    const char *ttl = reader_decode(reader, reader_value(reader, "ttl"));
    int64_t longest_s = reader->options->longest_ttl_s;
    int64_t ms = 0;
    struct error error = { "it must be a duration in quotes, as in \"15m\"" };
    if (!ttl || !duration_read(ttl, &ms, &error))
        reader_error(reader, "ttl", "%s", error.text);
    else if (ms < 1000)
        reader_error(reader, "ttl", "it must be at least 1s");
    else if (longest_s > 0 && ms / 1000 > longest_s)
        reader_error(reader, "ttl",
                     "it is longer than KEY_ROTATION (%s), so a token could outlive its key; shorten it, or "
                     "raise that",
                     duration_format(longest_s * 1000).text);
    return ms / 1000;
}

static void read_grant(const struct reader *reader, struct grant *grant)
{
    if (reader_value(reader, "role"))
        reader_error(reader, "role", "only the plugin signer has roles; name the scopes instead");
    grant->scopes = reader_granted_list(reader, "scopes", REQUIRED, TEMPLATE_SCOPE);
    reader_check_scopes(reader, &grant->scopes);
    grant->audiences = reader_granted_list(reader, "audiences", OPTIONAL, TEMPLATE_NAME);
    grant->ttl_s = reader_value(reader, "ttl") ? read_ttl(reader) : 0;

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

static const struct trusted_issuer *read_issuer(const struct reader *reader, enum presence presence)
{
    const char *url = reader_issuer_url(reader, "issuer", presence);
    const struct trusted_issuer *issuer = url ? trust_policy_find_named(reader->policy, url) : NULL;
    if (url && !issuer)
        reader_error(reader, "issuer",
                     "%.200s is not the url of any entry in \"issuers\"; they must match exactly", url);
    return issuer;
}

#define YEAR_1000 INT64_C(-30610224000)

static int64_t read_issued_before(const struct reader *reader)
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

static void read_rule(const struct reader *reader, struct rule *entry)
{
    entry->issuer = read_issuer(reader, REQUIRED);
    read_conditions(reader, "claims", entry, true);
    (reader->options->roles ? read_role : read_grant)(reader, &entry->grant);
    if (entry->grant.outlives_caller && entry->issuer &&
        same_string(entry->issuer->source.url, reader->options->own_issuer))
        reader_error(reader, "outlive_caller",
                     "the issuer is our own TOKEN_ISSUER, so a token could renew itself for ever");
}

static void read_denial(const struct reader *reader, struct rule *entry)
{
    entry->issuer = read_issuer(reader, OPTIONAL);
    read_conditions(reader, "claims", entry, false);
}

static void read_revocation(const struct reader *reader, struct rule *entry)
{
    if (reader->options->roles)
        reader_error(reader, NULL, "the plugin signer's tokens are not ours to revoke; use \"deny\"");
    entry->issued_before = read_issued_before(reader);
    if (reader_value(reader, "claims") || !reader_value(reader, "issued_before"))
        read_conditions(reader, "claims", entry, false);
}

typedef void entry_reader(const struct reader *reader, struct rule *entry);

/* Without a name of its own, an entry goes by its place. */
static char *read_name(const struct reader *reader, const char *place)
{
    char *given = reader_string(reader, "name", OPTIONAL);
    return given ? given : policy_copy(reader->policy, place);
}

static struct rule *read_section(const struct reader *top, const char *key, const char *const *keys,
                                 entry_reader *read, const struct extra_entries *more, size_t *count)
{
    size_t listed = reader_list_length(top, key, MAX_ENTRIES);
    *count = listed + more->texts.count;
    struct rule *entries = arena_array(top->arena, *count, sizeof *entries);
    char **names = arena_array(top->arena, listed, sizeof *names);
    OWNED_STRING_INDEX seen = { 0 };
    struct reader reader = { 0 };
    for (size_t i = 0; i < listed; i++) {
        if (!reader_next_object(&reader, top, key, i, keys))
            continue;
        names[i] = entries[i].name = read_name(&reader, reader.place);
        size_t first = string_index_add(&seen, names, i);
        if (first != i && reader_value(&reader, "name"))
            reader_error(&reader, "name", "%s[%zu] has it too; the audit log needs them apart", key, first);
        read(&reader, &entries[i]);
    }
    for (size_t i = 0; i < more->texts.count; i++) {
        reader = reader_of(top, more->texts.items[i]);
        if (!reader_expect_keys(&reader, keys))
            continue;
        entries[listed + i].name = read_name(&reader, more->places.items[i]);
        read(&reader, &entries[listed + i]);
    }
    return entries;
}

void read_entries(const struct reader *top, const struct extra_entries more[RESTRICTION_KINDS])
{
    static const char *const rule_keys[] = { "name",       "issuer",   "claims",      "scopes",
                                             "audiences",  "ttl",      "role",        "subject",
                                             "add_claims", "continue", "trim_scopes", "outlive_caller",
                                             NULL };
    static const char *const deny_keys[] = { "name", "issuer", "claims", NULL };
    static const char *const revoked_keys[] = { "name", "claims", "issued_before", NULL };
    static const struct extra_entries none;
    struct trust_policy *policy = top->policy;
    policy->rules = read_section(top, "rules", rule_keys, read_rule, &none, &policy->rule_count);
    policy->denials =
        read_section(top, "deny", deny_keys, read_denial, &more[RESTRICTION_DENY], &policy->denial_count);
    policy->revocations = read_section(top, "revoked", revoked_keys, read_revocation,
                                       &more[RESTRICTION_REVOKED], &policy->revocation_count);
}
