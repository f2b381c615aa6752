#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/utf8.h"
#include "cli/app.h"
#include "cli/command.h"
#include "config/validate.h"
#include "policy/explanation.h"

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

static const char *shown(json_object *value)
{
    return value ? json_as_text(value) : "absent";
}

static const char *after_word(const char *text, const char *word)
{
    if (strncasecmp(text, word, strlen(word)) == 0)
        text += strlen(word);
    return text + strspn(text, " \t");
}

/* A pipe is waited for as long as any other. A person at a terminal may take any time. */
static bool read_input(struct text *out, struct error *error)
{
    size_t room = (size_t)2 * JWS_MAX_SIZE;
    if (file_is_pipe("/dev/stdin"))
        return file_read("/dev/stdin", room, out, error);
    text_truncate(out, fread(text_extend(out, room), 1, room, stdin));
    text_drop_byte_order_mark(out);
    return true;
}

/* Returns the token itself, out of any of the formats that we write. */
static const char *unwrap_token(struct text *token)
{
    text_trim(token);
    struct error unused;
    OWNED_JSON document = json_parse_object(token, NULL, &unused);
    const char *inner = json_string_member(document, "access_token");
    inner = inner ? inner : json_string_member(document, "value"); /* the envelope */
    inner =
        inner ? inner : json_string_member(json_member(document, "status"), "token"); /* an ExecCredential */
    if (inner) {
        text_truncate(token, 0);
        text_add(token, inner);
    }
    return after_word(after_word(text_string(token), "Authorization:"), "Bearer ");
}

static bool explain_decision(struct decision_input input, const struct caller *caller)
{
    input.caller = caller;
    if (!caller->issuer)
        say("the token has our own iss, so no rule applies; it has aud %.300s and scope %.300s",
            shown(json_member(caller->claims, "aud")), shown(json_member(caller->claims, "scope")));
    OWNED_DECISION decision = { 0 };
    struct refusal refusal = { 0 };
    bool granted = decide(&input, &decision, &refusal);
    OWNED_STRINGS lines = { 0 };
    explain_passed_rules(&input, &decision, SIZE_MAX, &lines);
    explain_outcome(&decision, granted ? NULL : &refusal, &lines);
    for (size_t i = 0; i < lines.count; i++)
        puts(lines.items[i]);
    if (decision.lacked_usual_audiences)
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

static bool explain_own_token(const struct app *app, struct jwt *jwt, const struct decision_input *input)
{
    const struct signer *signer = app->issuance.signer;
    struct caller caller;
    struct dependency *may_help = NULL;
    struct refusal refusal = { 0 };
    if (issuance_verify_own(&app->issuance, input, jwt, &caller, &may_help, &refusal))
        return explain_decision(*input, &caller);
    if (signer_keys_are_current(signer)) {
        say("refused: %s", refusal.error.text);
        say_kids(&signer->keys);
    } else {
        say("cannot tell without the signer's keys: %s", dependency_cause(signer->dependency));
    }
    return false;
}

static bool explain_token(const struct app *app, struct jwt *jwt, const struct decision_input *input)
{
    const struct issuance *issuance = &app->issuance;
    const struct trusted_issuer *issuer = NULL;
    struct error error;
    enum verification verification =
        trust_verify(issuance->trust, jwt, clock_unix_seconds(), &issuer, &error);
    if (verification == TOKEN_GENUINE)
        return explain_decision(*input,
                                &(struct caller){ issuer, jwt->claims, jwt->subject, jwt->expires_at });
    say("refused: %s", error.text);
    const struct trust_policy *policy = issuance->trust->policy;
    if (!issuer) {
        if (policy->issuer_count == 0)
            say("the trust file lists no issuer, so it admits nobody");
        for (size_t i = 0; i < policy->issuer_count; i++)
            say("configured issuer: %s", policy->issuers[i].source.url);
        if (input->gate && !SETTING_GIVEN(app->settings, TOKEN_ISSUER))
            say("for one of the proxy's own tokens, run this with the server's TOKEN_ISSUER and signer");
    } else if (verification == TOKEN_ISSUER_UNRESOLVED) {
        say("cause: %s", dependency_cause(issuer_dependency(trust_running_issuer(issuance->trust, issuer))));
    } else if (verification == TOKEN_KEY_UNKNOWN) {
        say_kids(issuer_keys(trust_running_issuer(issuance->trust, issuer)));
    } else {
        say("the token has aud %.300s, exp %.40s and nbf %.40s; the time is %lld",
            shown(json_member(jwt->claims, "aud")), shown(json_member(jwt->claims, "exp")),
            shown(json_member(jwt->claims, "nbf")), (long long)clock_unix_seconds());
        OWNED_TEXT accepted = { 0 };
        strings_join(&issuer->profile.audiences, " ", &accepted);
        utf8_make_inert(accepted.data);
        printf("accepted audiences: %s\n", accepted.data);
    }
    return false;
}

/* NULL if none is named, or after an error. */
static const struct gate *chosen_gate(struct app *app, const struct strings *names,
                                      const struct token_request *request)
{
    if (names->count == 0 || app->settings->errors.count > 0)
        return NULL;
    const struct gate *gate = trust_policy_find_gate(app->issuance.trust->policy, names->items[0]);
    if (names->count > 1 || request->scopes.count + request->audiences.count > 0)
        settings_add_error(app->settings, "--gate", "name one gate, which says what is asked for");
    else if (!gate)
        settings_add_error(app->settings, "--gate", "the trust file has no gate named %.80s",
                           names->items[0]);
    return gate;
}

/* Tries once each dependency that this token needs. False if the settings do not allow that. */
static bool fetch_needs(struct app *app, const struct jwt *jwt, const struct gate *gate, bool own)
{
    bool needs_any = own || trust_policy_find_issuer(app->issuance.trust->policy, jwt->issuer);
    struct dependency *dependency;
    TAILQ_FOREACH(dependency, &app->loop.dependencies, link)
        if (own || !same_string(dependency->name, jwt->issuer))
            dependency_stop(dependency);
    if (own) {
        settings_validate(app->settings);
        app_signer_build(&app->signer);
    }
    if (gate && gate->audiences.count == 0)
        app_add_metadata(app);
    if (settings_print_errors(app->settings))
        return false;
    if (needs_any)
        app_try_once(app);
    return true;
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    CLEANUP(token_request_free) struct token_request request = { 0 };
    OWNED_STRINGS gates = { 0 };
    const struct command_flag flags[] = { { "--scope", &request.scopes, " " },
                                          { "--audience", &request.audiences, "" },
                                          { "--gate", &gates, "" },
                                          { 0 } };
    settings_read_command_flags(settings, arguments, flags);
    if (!SETTING_GIVEN(settings, TRUST_FILE))
        settings_add_error(settings, "TRUST_FILE", "it is missing, and explain needs it");
    app_begin(&app, settings);
    app.loop.single_attempt = true;
    app_add_trust(&app);
    const struct gate *gate = chosen_gate(&app, &gates, &request);
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;

    OWNED_TEXT token = { 0 };
    OWNED_JWT jwt = { 0 };
    struct error error;
    if (!read_input(&token, &error)) {
        say("refused: there is no token on standard input: %s", error.text);
        return EXIT_FAILED;
    }
    const char *bare = unwrap_token(&token);
    if (!jwt_parse(bare, &jwt, &error)) {
        say("refused: %s", *bare ? error.text : "there is no token on standard input");
        return EXIT_FAILED;
    }
    bool own =
        settings_signer(settings)->publishes_keys && same_string(jwt.issuer, app.issuance.defaults.issuer);
    if (!fetch_needs(&app, &jwt, gate, own))
        return EXIT_BAD_SETTINGS;

    const struct service *service = app.issuance.metadata ? metadata_service(app.issuance.metadata) : NULL;
    struct strings audiences = service ? service_audiences(service) : app.audiences;
    struct decision_input input = { .defaults = &app.issuance.defaults,
                                    .usual_audiences = &audiences,
                                    .policy = app.issuance.trust->policy,
                                    .request = &request,
                                    .gate = gate,
                                    .now = clock_unix_seconds(),
                                    .jti = SAMPLE_JTI };
    bool admitted = (own ? explain_own_token : explain_token)(&app, &jwt, &input);
    app_log_out(&app, DEPENDENCY_NEVER);
    return admitted ? EXIT_CLEAN : EXIT_FAILED;
}

const struct command explain_command = {
    .name = "explain",
    .arguments = "[--scope SCOPE]... [--audience AUDIENCE]... [--gate NAME]",
    .summary = "Say what a caller's token would get, or why it would be refused.",
    .help = "It reads the token on standard input, fetches its issuer's keys, and applies the trust\n"
            "file. Run it with the settings of the server. It issues no token.\n"
            "The token may be bare, or in any format that the proxy writes.\n"
            "\n"
            "  --scope SCOPE         Ask for this scope only. It may be repeated.\n"
            "  --audience AUDIENCE   Ask for this audience only. It may be repeated.\n"
            "  --gate NAME           Say what this gate would answer instead.\n"
            "\n"
            "It exits 0 if the token is admitted, 1 if it is refused, and 2 for a\n"
            "configuration error.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy explain --trust-file trust.json --scope read <token.jwt",
    .settings = (const enum setting_id[]){ SETTING_TRUST_FILE, SETTING_COUNT },
    .run = run,
};
