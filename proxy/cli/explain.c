#include <strings.h>

#include "base/clock.h"
#include "base/json_write.h"
#include "base/log.h"
#include "base/utf8.h"
#include "cli/app.h"
#include "cli/command.h"
#include "trust/rules.h"

/* One line, in which a token's text cannot steer the terminal. */
PRINTF_LIKE(1) static void say(const char *format, ...)
{
    struct error line;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&line, format, arguments);
    va_end(arguments);
    puts(line.text);
}

static void say_list(const char *label, const struct strings *list)
{
    OWNED_TEXT joined = { 0 };
    text_add_format(&joined, "%s: ", label);
    strings_join(list, " ", &joined);
    utf8_make_inert(joined.data);
    puts(joined.data);
}

static const char *shown(json_object *value)
{
    return value ? json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE) : "absent";
}

/* Returns the token itself, without what is often copied along with it. */
static const char *read_token(struct text *token)
{
    size_t room = (size_t)2 * JWS_MAX_SIZE;
    text_truncate(token, fread(text_extend(token, room), 1, room, stdin));
    text_drop_byte_order_mark(token);
    text_trim(token);
    const char *bare = text_string(token);
    if (strncasecmp(bare, "Bearer ", strlen("Bearer ")) == 0)
        bare += strlen("Bearer ");
    return bare + strspn(bare, " ");
}

static void explain_mismatch(const struct trust_policy *policy, const struct rule *rule, json_object *claims)
{
    for (size_t i = 0; i < rule->condition_count; i++) {
        const struct condition *condition = &rule->conditions[i];
        const char *name = policy->claim_names.items[condition->claim];
        json_object *value = claim_named(claims, name);
        if (condition_holds(condition, value))
            continue;
        OWNED_TEXT wanted = { 0 };
        for (size_t j = 0; j < condition->pattern_count; j++) {
            const struct pattern *pattern = &condition->patterns[j];
            text_add(&wanted, pattern->kind == PATTERN_WORD ? "a string with the word " : "");
            (pattern->kind == PATTERN_INTEGER ? text_add : json_write_string)(&wanted, pattern->text);
            text_add(&wanted, " or ");
        }
        text_add(&wanted, condition->accepts_true ? "true or " : "");
        text_add(&wanted, condition->accepts_false ? "false or " : "");
        text_truncate(&wanted, wanted.length - strlen(" or "));
        say("rule %s does not match: the claim %s is %.250s, and must be %s", rule->name, name, shown(value),
            wanted.data);
    }
}

static void explain_grant(const struct decision *decision)
{
    say("granted by rule %s", decision->rule);
    if (decision->role) {
        say("role: %s", decision->role);
        return;
    }
    say("subject: %s", decision->claims.subject);
    say_list("scopes", &decision->scopes);
    if (decision->audiences.count > 0)
        say_list("audiences", &decision->audiences);
    else
        say("audiences: those of the service");
    say("ttl: %s", duration_format(1000 * (decision->claims.expires_at - decision->claims.issued_at)).text);
}

static bool explain_decision(const struct issuance *issuance, const struct caller *caller)
{
    const struct trust_policy *policy = issuance->trust->policy;
    struct decision_input input = { .defaults = &issuance->defaults,
                                    .usual_audiences = &(struct strings){ 0 },
                                    .policy = policy,
                                    .caller = caller,
                                    .request = &(struct token_request){ .ttl_s = 0 },
                                    .now = clock_unix_seconds() };
    CLEANUP(decision_free) struct decision decision = { 0 };
    struct refusal refusal = { 0 };
    bool granted = decide(&input, &decision, &refusal);
    for (size_t i = 0; i < decision.rules_tried; i++)
        if (policy->rules[i].issuer == caller->issuer)
            explain_mismatch(policy, &policy->rules[i], caller->claims);
    if (granted)
        explain_grant(&decision);
    else if (decision.has_grant)
        say("refused: rule %s matches, but %s", decision.rule, refusal.error.text);
    else
        say("refused: the token is valid, but %s",
            decision.why_no_rule ? decision.why_no_rule : "no rule matches");
    return granted;
}

static void say_kids(const struct jwks *keys)
{
    OWNED_TEXT kids = { 0 };
    for (size_t i = 0; i < keys->count; i++)
        text_add_format(&kids, " %s", keys->keys[i].kid ? keys->keys[i].kid : "(none)");
    say("published kids:%s", text_string(&kids));
}

static bool explain_token(const struct issuance *issuance, struct jwt *jwt)
{
    const struct trusted_issuer *issuer = NULL;
    struct error error;
    enum verification verification =
        trust_verify(issuance->trust, jwt, clock_unix_seconds(), &issuer, &error);
    if (verification == TOKEN_GENUINE)
        return explain_decision(issuance,
                                &(struct caller){ issuer, jwt->claims, jwt->subject, jwt->expires_at });
    say("refused: %s", error.text);
    const struct trust_policy *policy = issuance->trust->policy;
    if (!issuer) {
        if (policy->issuer_count == 0)
            say("the trust file lists no issuer, so it admits nobody");
        for (size_t i = 0; i < policy->issuer_count; i++)
            if (!policy->issuers[i].cut_off)
                say("configured issuer: %s", policy->issuers[i].source.url);
    } else if (verification == TOKEN_ISSUER_UNRESOLVED) {
        say("cause: %s", dependency_cause(issuer_dependency(issuer->issuer)));
    } else if (verification == TOKEN_KEY_UNKNOWN) {
        say_kids(issuer_keys(issuer->issuer));
    } else {
        say("the token has aud %.300s, exp %.40s and nbf %.40s; the time is %lld",
            shown(json_member(jwt->claims, "aud")), shown(json_member(jwt->claims, "exp")),
            shown(json_member(jwt->claims, "nbf")), (long long)clock_unix_seconds());
        say_list("accepted audiences", &issuer->audiences);
    }
    return false;
}

enum exit_code command_explain(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    settings_refuse_arguments(settings, arguments);
    if (!SETTING_GIVEN(settings, TRUST_FILE))
        settings_add_error(settings, "TRUST_FILE", "it is missing, and explain needs it");
    app_begin(&app, settings);
    app.loop.single_attempt = true;
    app_add_trust(&app);
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;

    OWNED_TEXT token = { 0 };
    const char *bare = read_token(&token);
    OWNED_JWT jwt = { 0 };
    struct error error;
    if (!jwt_parse(bare, &jwt, &error)) {
        say("refused: %s", *bare ? error.text : "there is no token on standard input");
        return EXIT_FAILED;
    }
    struct dependency *dependency;
    TAILQ_FOREACH(dependency, &app.loop.dependencies, link) {
        if (!same_string(dependency->name, jwt.issuer)) /* the others need not be asked */
            dependency_stop(dependency);
    }
    if (trust_policy_find_issuer(app.issuance.trust->policy, jwt.issuer))
        app_try_once(&app);

    return explain_token(&app.issuance, &jwt) ? EXIT_CLEAN : EXIT_FAILED;
}
