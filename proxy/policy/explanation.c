#include "policy/explanation.h"

#include "base/clock.h"
#include "base/json_write.h"
#include "base/utf8.h"
#include "policy/rules.h"
#include "policy/unverified.h"

static void add_line(struct strings *lines, char *line)
{
    utf8_make_inert(line);
    strings_take(lines, line);
}

static void write_alternatives(const struct condition *condition, struct text *out)
{
    for (size_t i = 0; i < condition->pattern_count && out->length < ERROR_SIZE; i++) {
        const struct pattern *pattern = &condition->patterns[i];
        text_add(out, pattern->kind == PATTERN_WORD ? "a string with the word " : "");
        (pattern->kind == PATTERN_INTEGER ? text_add : json_write_string)(out, pattern->text);
        text_add(out, " or ");
    }
    text_add(out, condition->accepts_true ? "true or " : "");
    text_add(out, condition->accepts_false ? "false or " : "");
    text_truncate(out, out->length - strlen(" or "));
}

void explain_rule(const struct decision_input *input, const struct rule *rule, struct strings *lines)
{
    enum { MAX_LINES = 10 };
    size_t before = lines->count;
    if (rule->issuer != input->caller->issuer)
        add_line(lines,
                 string_format("rule %.200s is for the issuer %s", rule->name, rule->issuer->source.url));
    for (size_t i = 0; i < rule->condition_count && lines->count < before + MAX_LINES; i++) {
        const struct condition *condition = &rule->conditions[i];
        const char *name = condition->name;
        json_object *value = claim_named(input->caller->claims, name);
        if (condition_holds(condition, value))
            continue;
        OWNED_TEXT wanted = { 0 };
        write_alternatives(condition, &wanted);
        add_line(lines,
                 string_format("rule %.200s does not match: the claim %.200s is %.250s, and must be %.1000s",
                               rule->name, name, value ? json_as_text(value) : "absent", wanted.data));
    }
    struct error error;
    if (lines->count == before && !unverified_check_conditions(rule, input->caller->claims, &error))
        add_line(lines, string_format("rule %.200s does not match: %s", rule->name, error.text));
    if (lines->count == before)
        add_line(lines, string_format("rule %.200s matches, but is passed over or not reached", rule->name));
}

void explain_passed_rules(const struct decision_input *input, const struct decision *decision, size_t most,
                          struct strings *lines)
{
    for (size_t i = 0; i < decision->rules_passed && most > 0; i++) {
        if (input->policy->rules[i].issuer == input->caller->issuer) {
            explain_rule(input, &input->policy->rules[i], lines);
            most--;
        }
    }
}

static void add_list(struct strings *lines, const char *label, const struct strings *list)
{
    OWNED_TEXT joined = { 0 };
    strings_join(list, " ", &joined);
    add_line(lines, string_format("%s: %s", label,
                                  list->count > 0 ? joined.data
                                                  : "those of TOKEN_AUDIENCE or the service metadata"));
}

static void explain_grant(const struct decision *decision, struct strings *lines)
{
    add_line(lines, decision->rule
                        ? string_format("granted by %s %.200s",
                                        decision->service_issuer ? "the service" : "rule", decision->rule)
                        : string_copy("admitted, and the service gets a new token"));
    if (decision->role) {
        add_line(lines, string_format("role: %s", decision->role));
        return;
    }
    const struct claims *claims = &decision->claims;
    add_line(lines, string_format("subject: %s", claims->subject));
    if (!claims->omits_scopes)
        add_list(lines, "scopes", claims->scopes);
    add_list(lines, "audiences", claims->audiences);
    add_line(lines,
             string_format("ttl: %s", duration_format(1000 * (claims->expires_at - claims->issued_at)).text));
    struct error error;
    OWNED_JSON payload = json_parse_object(&decision->payload, NULL, &error);
    if (!payload)
        return;
    JSON_FOREACH(member, payload) {
        const char *name = json_object_iter_peek_name(&member);
        if (!claim_is_reserved(name) || same_string(name, "act"))
            add_line(lines,
                     string_format("claim %s: %s", name, json_as_text(json_object_iter_peek_value(&member))));
    }
}

void explain_outcome(const struct decision *decision, const struct refusal *refusal, struct strings *lines)
{
    if (!refusal)
        explain_grant(decision, lines);
    else if (refusal->reason != REFUSAL_NO_RULE && !decision->has_grant && !decision->why_nothing)
        add_line(lines, string_join("refused: ", refusal->error.text));
    else if (decision->has_grant)
        add_line(lines,
                 string_format("refused: rule %.200s matches, but %s", decision->rule, refusal->error.text));
    else
        add_line(lines, string_join("refused: the token is valid, but ",
                                    decision->why_nothing ? decision->why_nothing : "no rule matches"));
}

bool explain_request(const struct service_policy *service, const struct service_caller *caller,
                     const struct judged_request *request, struct strings *lines)
{
    struct verdict verdict = service_judge(service, caller, request);
    if (verdict.status == 0) {
        add_line(lines,
                 string_format("the guard admits the request by allow[%zu]%s", verdict.entry,
                               service->entries[verdict.entry].anonymous ? ", which needs no token" : ""));
        return true;
    }
    for (size_t i = 0; i < service->entry_count; i++) {
        const struct allow_entry *entry = &service->entries[i];
        if (!entry->anonymous && !(caller && allow_entry_names(entry, caller)))
            continue;
        OWNED_TEXT patterns = { 0 };
        strings_join(&entry->requests, ", ", &patterns);
        add_line(lines, string_format("allow[%zu] admits %s only to: %.1000s", i,
                                      entry->anonymous ? "anyone" : "the caller", patterns.data));
    }
    add_line(lines, string_format(service->audits
                                      ? "the guard passes the request on in audit mode, and logs a %d: %s"
                                      : "the guard answers %d: %s",
                                  verdict.status, verdict.reason));
    return service->audits;
}
