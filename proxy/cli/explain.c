#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/utf8.h"
#include "cli/app.h"
#include "cli/command.h"
#include "issuance/explanation.h"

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
    return value ? json_as_text(value) : "absent";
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

static bool explain_decision(const struct app *app, const struct caller *caller,
                             const struct token_request *request)
{
    struct decision_input input = { .defaults = &app->issuance.defaults,
                                    .usual_audiences = &app->audiences,
                                    .policy = app->issuance.trust->policy,
                                    .caller = caller,
                                    .request = request,
                                    .now = clock_unix_seconds(),
                                    .jti = SAMPLE_JTI };
    OWNED_DECISION decision = { 0 };
    struct refusal refusal = { 0 };
    bool granted = decide(&input, &decision, &refusal);
    OWNED_STRINGS lines = { 0 };
    explain_passed_rules(&input, &decision, SIZE_MAX, &lines);
    explain_outcome(&decision, granted ? NULL : &refusal, &lines);
    for (size_t i = 0; i < lines.count; i++)
        puts(lines.items[i]);
    if (decision.used_usual_audiences && request->audiences.count > 0 && app->audiences.count == 0)
        say("the service's audiences were not fetched, so this may differ from what the proxy does");
    return granted;
}

static void say_kids(const struct jwks *keys)
{
    OWNED_TEXT kids = { 0 };
    for (size_t i = 0; i < keys->count; i++)
        text_add_format(&kids, " %s", keys->keys[i].kid ? keys->keys[i].kid : "(none)");
    say("published kids:%s", text_string(&kids));
}

static bool explain_token(const struct app *app, struct jwt *jwt, const struct token_request *request)
{
    const struct issuance *issuance = &app->issuance;
    const struct trusted_issuer *issuer = NULL;
    struct error error;
    enum verification verification =
        trust_verify(issuance->trust, jwt, clock_unix_seconds(), &issuer, &error);
    if (verification == TOKEN_GENUINE)
        return explain_decision(app, &(struct caller){ issuer, jwt->claims, jwt->subject, jwt->expires_at },
                                request);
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
        say_list("accepted audiences", &issuer->profile.audiences);
    }
    return false;
}

enum exit_code command_explain(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    CLEANUP(token_request_free) struct token_request request = { 0 };
    const struct command_flag flags[] = { { "--scope", &request.scopes, " " },
                                          { "--audience", &request.audiences, "" },
                                          { 0 } };
    settings_read_command_flags(settings, arguments, flags);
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

    return explain_token(&app, &jwt, &request) ? EXIT_CLEAN : EXIT_FAILED;
}
