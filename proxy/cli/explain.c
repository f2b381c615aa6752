#include <strings.h>

#include "base/clock.h"
#include "base/json_write.h"
#include "base/log.h"
#include "base/time_text.h"
#include "base/utf8.h"
#include "cli/app.h"
#include "cli/commands.h"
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

static bool explain_grant(const struct settings *settings, const struct judgement *judgement,
                          const struct jwt *jwt)
{
    const struct grant *grant = &judgement->rule->grant;
    int64_t left_s = jwt->expires_at - clock_unix_seconds();
    if (!grant->role && left_s <= 0) {
        say("refused: rule %s matches, but the token has expired, with no time left to pass on",
            judgement->rule->name);
        return false;
    }
    say("granted by rule %s", judgement->rule->name);
    if (grant->role) {
        say("role: %s", grant->role);
        return true;
    }
    OWNED_STRING subject = trusted_issuer_subject(judgement->issuer, jwt->subject);
    say("subject: %s", subject);
    say_list("scopes", &grant->scopes);
    if (grant->audiences.count > 0)
        say_list("audiences", &grant->audiences);
    else
        say("audiences: those of the service");
    int64_t ttl_s = grant_ttl_s(grant, SETTING_NUMBER(settings, TOKEN_TTL) / 1000);
    say("ttl: %s", duration_format(1000 * (ttl_s < left_s ? ttl_s : left_s)).text);
    return true;
}

static void say_kids(const struct jwks *keys)
{
    OWNED_TEXT kids = { 0 };
    for (size_t i = 0; i < keys->count; i++)
        text_add_format(&kids, " %s", keys->keys[i].kid ? keys->keys[i].kid : "(none)");
    say("published kids:%s", text_string(&kids));
}

static void explain_refusal(const struct trust_policy *policy, const struct judgement *judgement,
                            const struct jwt *jwt, const struct error *error)
{
    if (judgement->subject_is_reserved)
        say("refused: the token is valid, but its subject would be TOKEN_SUBJECT, which anonymous callers "
            "get; "
            "set the issuer's subject_prefix, or another TOKEN_SUBJECT");
    else
        say("refused: %s",
            judgement->verdict == VERDICT_NO_RULE ? "the token is valid, but no rule matches" : error->text);
    if (judgement->verdict == VERDICT_UNRESOLVED)
        say("cause: %s", dependency_cause(issuer_dependency(judgement->issuer->issuer)));
    if (judgement->verdict == VERDICT_KEY_UNKNOWN)
        say_kids(issuer_keys(judgement->issuer->issuer));
    if (policy->issuer_count == 0)
        say("the trust file lists no issuer, so it admits nobody");
    for (size_t i = 0; !judgement->issuer && i < policy->issuer_count; i++)
        say("configured issuer: %s", policy->issuers[i].source.url);
    if (judgement->issuer &&
        (judgement->verdict == VERDICT_INVALID || judgement->verdict == VERDICT_KEY_DIFFERS)) {
        say("the token has aud %.300s, exp %.40s and nbf %.40s; the time is %lld",
            shown(json_member(jwt->claims, "aud")), shown(json_member(jwt->claims, "exp")),
            shown(json_member(jwt->claims, "nbf")), (long long)clock_unix_seconds());
        say_list("accepted audiences", &judgement->issuer->audiences);
    }
}

enum exit_code command_explain(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    refuse_arguments(settings, arguments);
    if (!SETTING_GIVEN(settings, TRUST_FILE))
        settings_add_error(settings, "TRUST_FILE", "it is missing, and explain needs it");
    app_begin(&app, settings);
    app.loop.single_attempt = true;
    app_add_trust(&app);
    if (print_errors(settings))
        return EXIT_BAD_SETTINGS;

    OWNED_TEXT token = { 0 };
    const char *bare = read_token(&token);
    OWNED_JWT jwt = { 0 };
    struct error error;
    if (!jwt_parse(bare, &jwt, &error)) {
        say("refused: %s", *bare ? error.text : "there is no token on standard input");
        return EXIT_FAILED;
    }
    const struct trust_policy *policy = app.trust->policy;
    struct dependency *dependency;
    TAILQ_FOREACH(dependency, &app.loop.dependencies, link) {
        if (!same_string(dependency->name, jwt.issuer)) /* the others need not be asked */
            dependency_stop(dependency);
    }
    if (trust_policy_find_issuer(policy, jwt.issuer))
        app_try_once(&app);

    policy = app.trust->policy; /* the file may have been reloaded meanwhile */
    struct judgement judgement = trust_judge(app.trust, &jwt, clock_unix_seconds(), &error);
    bool rules_tried =
        judgement.rule || (judgement.verdict == VERDICT_NO_RULE && !judgement.subject_is_reserved);
    for (const struct rule *rule = policy->rules;
         rules_tried && rule < policy->rules + policy->rule_count && rule != judgement.rule; rule++)
        if (rule->issuer == judgement.issuer)
            explain_mismatch(policy, rule, jwt.claims);
    if (judgement.rule)
        return explain_grant(settings, &judgement, &jwt) ? EXIT_CLEAN : EXIT_FAILED;
    explain_refusal(policy, &judgement, &jwt, &error);
    return EXIT_FAILED;
}
