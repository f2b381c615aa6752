#include "policy/view.h"

#include "base/clock.h"
#include "base/json_write.h"
#include "jose/claims.h"
#include "policy/ancestors.h"
#include "policy/rules.h"
#include "policy/sections.h"
#include "policy/service_callers.h"

#define VIEW_VERSION "1"
#define LAST_TIMESTAMP INT64_C(253402300799) /* the last second that RFC 3339 can write */

/* Writing */

void view_write_own(const struct service_policy *service, struct text *out)
{
    text_add(out, "{\"version\":" VIEW_VERSION);
    json_write_member(out, "service", service->name);
    json_write_name(out, "policy");
    service_policy_write(service, out);
}

static void write_condition(const struct condition *condition, struct text *out)
{
    json_write_element(out);
    json_write_string(out, condition->name);
    text_add(out, ":[");
    for (const struct pattern *each = condition->patterns;
         each < condition->patterns + condition->pattern_count; each++) {
        json_write_element(out);
        text_add(out, each->kind == PATTERN_WORD ? "{\"word\":" : "");
        (each->kind == PATTERN_INTEGER ? text_add : json_write_string)(out, each->text);
        text_add(out, each->kind == PATTERN_WORD ? "}" : "");
    }
    for (int truth = 0; truth < 2; truth++) {
        if (truth ? condition->accepts_true : condition->accepts_false) {
            json_write_element(out);
            text_add(out, truth ? "true" : "false");
        }
    }
    text_add(out, "]");
}

/* Without its name, which is the operator's note and no business of a service's team. */
static void write_revocation(const struct rule *entry, struct text *out)
{
    json_write_element(out);
    text_add(out, "{");
    if (entry->issued_before != INT64_MAX)
        json_write_member(
            out, "issued_before",
            timestamp_format(entry->issued_before < LAST_TIMESTAMP ? entry->issued_before : LAST_TIMESTAMP)
                .text);
    if (entry->condition_count > 0) {
        json_write_name(out, "claims");
        text_add(out, "{");
        for (size_t i = 0; i < entry->condition_count; i++)
            write_condition(&entry->conditions[i], out);
        text_add(out, "}");
    }
    text_add(out, "}");
}

/* Whom a revocation names depends on these too; see subjects.h. */
static void write_names(const struct trust_policy *trust, struct text *out)
{
    json_write_list_member(out, "literal_subjects", &trust->literal_subjects);
    json_write_list_member(out, "cluster_names", &trust->cluster_names);
    json_write_name(out, "issuers");
    text_add(out, "[");
    for (const struct trusted_issuer *each = trust->issuers; each < trust->issuers + trust->issuer_count;
         each++) {
        json_write_element(out);
        text_add(out, "{");
        json_write_member(out, "url", each->source.url);
        json_write_member(out, "subject_prefix", each->subject_prefix);
        json_write_boolean_member(out, "is_cluster", each == trust->cluster);
        text_add(out, "}");
    }
    text_add(out, "]");
}

void view_write_shared(const struct trust_policy *trust, const char *own_issuer, const struct jwks *keys,
                       int64_t keys_since, const char *ca, struct text *out)
{
    OWNED_STRING issuer = services_issuer(own_issuer);
    text_add(out, ",\"issuer\":");
    json_write_string(out, issuer);
    json_write_name(out, "jwks");
    jwks_write(keys, out);
    json_write_member(out, "keys_since", keys_since ? timestamp_format(keys_since).text : NULL);
    if (ca)
        json_write_member(out, "ca", ca);
    json_write_name(out, "revoked");
    text_add(out, "[");
    for (size_t i = 0; i < trust->revocation_count; i++)
        write_revocation(&trust->revocations[i], out);
    text_add(out, "]");
    if (trust->revocation_count > 0)
        write_names(trust, out);
    text_add(out, "}");
}

/* Reading */

static const char *first_element(const char *list)
{
    return json_text_is(list, '[') ? json_text_first(list) : NULL;
}

static struct strings read_list(const struct reader *top, const char *key)
{
    const char *list = member_named(top->object, key);
    struct strings out = {
        arena_array(top->arena, first_element(list) ? json_text_count(list) : 0, sizeof(char *)), 0
    };
    for (const char *each = first_element(list); each; each = json_text_next(each))
        if ((out.items[out.count] = reader_decode(top, each)))
            out.count++;
    return out;
}

static void read_names(const struct reader *top)
{
    struct trust_policy *trust = top->policy;
    trust->literal_subjects = read_list(top, "literal_subjects");
    trust->cluster_names = read_list(top, "cluster_names");
    const char *list = member_named(top->object, "issuers");
    size_t count = first_element(list) ? json_text_count(list) : 0;
    trust->issuers =
        arena_array(top->arena, count < MAX_ISSUERS ? count : MAX_ISSUERS, sizeof *trust->issuers);
    for (const char *each = first_element(list); each && trust->issuer_count < MAX_ISSUERS;
         each = json_text_next(each)) {
        struct trusted_issuer *issuer = &trust->issuers[trust->issuer_count++];
        issuer->source.url = reader_decode(top, member_named(each, "url"));
        issuer->subject_prefix = reader_decode(top, member_named(each, "subject_prefix"));
        if (json_text_is(member_named(each, "is_cluster"), 't'))
            trust->cluster = issuer;
    }
}

/* As extra entries, since with those that were salvaged there may be more than a file can list. */
static struct trust_policy *read_revocations(const char *object, struct strings *errors)
{
    struct trust_policy *trust = memory_new(1, sizeof *trust);
    struct reader top = { .object = object,
                          .errors = errors,
                          .options = &(struct trust_file_options){ 0 },
                          .policy = trust,
                          .arena = &trust->arena,
                          .known = (const char *const[]){ NULL } };
    read_names(&top);
    struct extra_entries more[RESTRICTION_KINDS] = { 0 };
    struct extra_entries *revoked = &more[RESTRICTION_REVOKED];
    for (const char *each = json_text_first(member_named(object, "revoked")); each;
         each = json_text_next(each)) {
        strings_take(&revoked->texts, string_format("%.*s", (int)(json_text_end(each) - each), each));
        strings_add(&revoked->places, "revoked");
    }
    read_entries(&top, more);
    strings_free(&revoked->texts);
    strings_free(&revoked->places);
    if (errors->count > 0)
        trust->revocation_count = 0;
    rules_prepare(trust);
    return trust;
}

static bool read_keys(const char *value, struct jwks *keys, struct error *error)
{
    OWNED_TEXT text = { 0 };
    text_add_bytes(&text, value, (size_t)(json_text_end(value) - value));
    OWNED_JSON document = json_parse_object(&text, NULL, error);
    return document && jwks_parse(document, keys, NULL, error);
}

static char *string_member(const char *object, const char *key)
{
    const char *value = member_named(object, key);
    return json_text_is(value, '"') ? json_text_copy(value) : NULL;
}

static bool read_view(const struct text *text, const char *name, struct view *view, struct error *error)
{
    enum { MAX_VALUES = 2000000 };
    if (!json_scan(&(struct json_scan){ .max_values = MAX_VALUES }, text, error))
        return fail(error, "the view is not valid JSON (%s); check ISSUER_URL", error->text);
    const char *top = json_text_token(text->data);
    const char *version = member_named(top, "version");
    if (version &&
        (!starts_with(version, VIEW_VERSION) || json_text_end(version) != version + strlen(VIEW_VERSION)))
        return fail(error, "the view's version is not " VIEW_VERSION
                           "; upgrade this sidecar to the issuer's release");
    OWNED_STRING service = string_member(top, "service");
    const char *keys = member_named(top, "jwks");
    const char *policy = member_named(top, "policy");
    view->issuer = string_member(top, "issuer");
    if (!version || !is_service_name(name) || !same_string(service, name) || !view->issuer || !keys ||
        !policy || !json_text_is(member_named(top, "revoked"), '['))
        return fail(error, "the reply is not a view of %.130s; check ISSUER_URL", name);
    if (!read_keys(keys, &view->keys, error))
        return fail(error, "the view's keys cannot be used: %s", error->text);
    OWNED_STRING since = string_member(top, "keys_since");
    if (!since || !timestamp_parse(since, &view->keys_since))
        view->keys_since = 0;
    view->ca = string_member(top, "ca");
    view->audience = string_join(SERVICE_SCHEME, name);

    OWNED_STRINGS errors = { 0 };
    view->trust = read_revocations(top, &errors);
    view->service = errors.count == 0 ? service_policy_parse(name, policy, &errors) : NULL;
    if (!view->service) {
        view->problem = string_join(
            "the view admits nobody until this sidecar is upgraded, since it does not understand ",
            errors.items[0]);
        view->service = service_policy_parse(name, "{}", &errors);
    }
    return true;
}

struct view *view_parse(const struct text *text, const char *name, struct error *error)
{
    struct view *view = memory_new(1, sizeof *view);
    if (read_view(text, name, view, error))
        return view;
    view_free(view);
    return NULL;
}

void view_free(struct view *view)
{
    if (!view)
        return;
    memory_free(view->service);
    memory_free(view->issuer);
    memory_free(view->audience);
    memory_free(view->ca);
    jwks_free(&view->keys);
    trust_policy_free(view->trust);
    memory_free(view->problem);
    memory_free(view);
}

/* Tokens */

static bool check_claims(const struct view *view, struct jwt *jwt, int64_t now, struct service_caller *caller,
                         struct error *error)
{
    char *audience = view->audience;
    size_t steps = 0;
    if (!jwt_check_claims(jwt, &(struct jwt_profile){ .audiences = { &audience, 1 } }, now, error))
        return false;
    if (jwt->expires_at <= now) /* no leeway, as at a gate */
        return fail(error, "the token has expired; get a new one");
    if (ancestors_find_revocation(view->trust, jwt->claims, &steps))
        return fail(error, "the token has been revoked; get a new one");
    if (!json_has(jwt->claims, CALLER_CLAIM)) /* from a proxy with our keys, and this as its TOKEN_ISSUER */
        return fail(error, "a rule granted the token, and not the service's policy");
    service_caller_read(jwt, caller);
    return true;
}

enum service_token view_verify(const struct view *view, const char *token, int64_t now,
                               struct service_caller *caller, struct error *error)
{
    OWNED_JWT jwt = { 0 };
    if (!jwt_parse(token, &jwt, error))
        return SERVICE_TOKEN_FOREIGN;
    if (!same_string(jwt.issuer, view->issuer)) {
        error_set(error, "it is not a service token; ask the issuer for the audience %s", view->audience);
        return SERVICE_TOKEN_FOREIGN;
    }
    enum signature_check signature = jwt_check_signature(&jwt, &view->keys, error);
    if (signature == SIGNATURE_KEY_UNKNOWN)
        return SERVICE_TOKEN_KEY_UNKNOWN;
    return signature == SIGNATURE_GOOD && check_claims(view, &jwt, now, caller, error) ? SERVICE_TOKEN_GOOD
                                                                                       : SERVICE_TOKEN_BAD;
}

bool view_verify_retired(const struct view *view, const char *token, int64_t then,
                         struct service_caller *caller, struct error *error)
{
    OWNED_JWT jwt = { 0 };
    return jwt_parse(token, &jwt, error) && check_claims(view, &jwt, then, caller, error);
}
