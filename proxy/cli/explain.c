#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json_write.h"
#include "base/log.h"
#include "base/utf8.h"
#include "cli/app.h"
#include "cli/command.h"
#include "config/modes.h"
#include "config/validate.h"
#include "issuance/callers.h"
#include "policy/explanation.h"
#include "policy/service_callers.h"
#include "policy/view.h"

/* What the flags ask about. */
struct asked {
    struct token_request request;
    struct strings gates, services, callers, requests; /* as they were given */
    struct strings words;                              /* of the request */
    struct judged_request judged;                      /* its method is NULL without --request */
};

static void asked_free(struct asked *asked)
{
    token_request_free(&asked->request);
    strings_free(&asked->gates);
    strings_free(&asked->services);
    strings_free(&asked->callers);
    strings_free(&asked->requests);
    strings_free(&asked->words);
}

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

static void print_lines(const struct strings *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        puts(lines->items[i]);
}

/* Without --request, it is enough to have a token. */
static bool explain_at_guard(const struct asked *asked, const struct service_policy *service,
                             const struct service_caller *caller)
{
    if (!asked->judged.method || !service)
        return caller != NULL;
    OWNED_STRINGS lines = { 0 };
    bool passes = explain_request(service, caller, &asked->judged, &lines);
    print_lines(&lines);
    return passes;
}

static bool explain_decision(const struct asked *asked, struct decision_input input,
                             const struct caller *caller)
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
    print_lines(&lines);
    if (decision.lacked_usual_audiences)
        say("the service's audiences were not fetched, so this may differ from what the proxy does");
    return explain_at_guard(asked, input.service, granted ? &decision.named : NULL);
}

/* With the claims that Kubernetes gives every token of that service account. */
static bool explain_account(const struct asked *asked, const struct decision_input *input)
{
    const struct trusted_issuer *issuer = trust_policy_find_named(input->policy, IN_CLUSTER);
    const char *name = strchr(asked->callers.items[0], '/') + 1;
    int length = (int)(name - 1 - asked->callers.items[0]);
    OWNED_TEXT text = { 0 };
    text_add_format(
        &text,
        "{\"sub\":\"" ACCOUNT_SUBJECT
        "%.*s:%s\",\"kubernetes.io\":{\"namespace\":\"%.*s\",\"serviceaccount\":{\"name\":\"%s\"}}",
        length, asked->callers.items[0], name, length, asked->callers.items[0], name);
    json_write_member(&text, "iss", issuer->source.url);
    json_write_list_member(&text, "aud", &issuer->profile.audiences);
    json_write_integer_member(&text, "iat", input->now);
    text_add(&text, "}");
    struct error error;
    OWNED_JSON claims = json_parse_object(&text, NULL, &error);
    const char *subject = claims ? json_string(claim_named(claims, issuer->profile.subject_claim)) : NULL;
    if (!subject)
        say("cannot tell without a token, since the issuer's subject_claim is %s; leave out --caller",
            issuer->profile.subject_claim);
    return subject && explain_decision(asked, *input, &(struct caller){ issuer, claims, subject, INT64_MAX });
}

/* By the very view that the guard would get. */
static bool explain_service_token(const struct app *app, const struct asked *asked, const char *token,
                                  const struct decision_input *input)
{
    const struct signer *signer = app->issuance.signer;
    if (!input->service || !signer_keys_are_current(signer)) {
        if (input->service)
            say("cannot tell without the signer's keys: %s", dependency_cause(signer->dependency));
        else
            say("refused: it is a service token, which only a guard accepts; name a service of the trust "
                "file in --service");
        return false;
    }
    OWNED_TEXT text = { 0 };
    view_write_own(input->service, &text);
    view_write_shared(input->policy, input->defaults->issuer, &signer->keys, signer->keys_since, NULL, &text);
    struct error error;
    struct view *view = view_parse(&text, input->service->name, &error);
    OWNED_SERVICE_CALLER caller = { 0 };
    bool good = view && view_verify(view, token, input->now, &caller, &error) == SERVICE_TOKEN_GOOD;
    view_free(view);
    say(good ? "it is a good service token, for the caller %s" : "refused: %s",
        good ? caller.subject : error.text);
    return explain_at_guard(asked, input->service, good ? &caller : NULL);
}

static void say_kids(const struct jwks *keys)
{
    OWNED_TEXT kids = { 0 };
    for (size_t i = 0; i < keys->count; i++)
        text_add_format(&kids, " %s", keys->keys[i].kid ? keys->keys[i].kid : "(none)");
    say("published kids:%s", text_string(&kids));
}

static bool explain_own_token(const struct app *app, const struct asked *asked, struct jwt *jwt,
                              const struct decision_input *input)
{
    const struct signer *signer = app->issuance.signer;
    struct caller caller;
    struct dependency *may_help = NULL;
    struct refusal refusal = { 0 };
    if (caller_verify_own(signer, app->issuance.trust, input, jwt, &caller, &may_help, &refusal))
        return explain_decision(asked, *input, &caller);
    if (signer_keys_are_current(signer)) {
        say("refused: %s", refusal.error.text);
        say_kids(&signer->keys);
    } else {
        say("cannot tell without the signer's keys: %s", dependency_cause(signer->dependency));
    }
    return false;
}

static bool explain_token(const struct app *app, const struct asked *asked, struct jwt *jwt,
                          const struct decision_input *input)
{
    const struct issuance *issuance = &app->issuance;
    const struct trusted_issuer *issuer = NULL;
    struct error error;
    enum verification verification =
        trust_verify(issuance->trust, jwt, clock_unix_seconds(), &issuer, &error);
    if (verification == TOKEN_GENUINE)
        return explain_decision(asked, *input,
                                &(struct caller){ issuer, jwt->claims, jwt->subject, jwt->expires_at });
    say("refused: %s", error.text);
    const struct trust_policy *policy = issuance->trust->policy;
    if (!issuer) {
        if (policy->issuer_count == 0)
            say("the trust file lists no issuer, so it admits nobody");
        for (size_t i = 0; i < policy->issuer_count; i++)
            say("configured issuer: %s", policy->issuers[i].source.url);
        if ((input->gate || input->service) && !SETTING_GIVEN(app->settings, TOKEN_ISSUER))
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

/* As on a request line, so that what is judged is what a guard could be sent. */
static void read_request(struct settings *settings, struct asked *asked)
{
    struct strings *words = &asked->words;
    strings_add_split(words, asked->requests.items[0], " ");
    if (asked->services.count == 0)
        settings_add_error(settings, "--request", "it needs --service");
    else if (words->count != 2 || words->items[0][strspn(words->items[0], "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")] ||
             *words->items[1] != '/')
        settings_add_error(settings, "--request",
                           "write a method in upper case and a path, as in \"POST /search\"");
    else
        asked->judged = judged_request_of(
            &(struct http_head){ .method = words->items[0], .target = words->items[1], .fields = "" });
}

static void read_service_flags(struct app *app, struct asked *asked)
{
    struct settings *settings = app->settings;
    if (settings->errors.count > 0)
        return;
    const struct trust_policy *policy = app->issuance.trust->policy;
    if (asked->services.count > 1 || asked->callers.count > 1 || asked->requests.count > 1)
        settings_add_error(settings, "explain", "give each of --service, --caller and --request only once");
    if (asked->requests.count > 0)
        read_request(settings, asked);
    if (asked->callers.count > 0 &&
        (strchr(asked->callers.items[0], '*') || account_pattern_error(asked->callers.items[0])))
        settings_add_error(settings, "--caller", "write NAMESPACE/ACCOUNT in lower case, as in shop/web");
    else if (asked->callers.count > 0 && !trust_policy_find_named(policy, IN_CLUSTER))
        settings_add_error(settings, "--caller",
                           "the trust file has no issuer " IN_CLUSTER
                           "; give a token on standard input instead");
    if (asked->services.count == 0)
        return;
    if (asked->gates.count + asked->request.scopes.count + asked->request.audiences.count > 0)
        settings_add_error(settings, "--service",
                           "it says what is asked for; leave out --scope, --audience and --gate");
    else if (!is_service_name(asked->services.items[0]))
        settings_add_error(settings, "--service", "write " SERVICE_NAME_FORM);
    else if (!trust_has_services(app->issuance.trust) && !SETTING_NUMBER(settings, ACCESS_POLICIES))
        settings_add_error(settings, "--service",
                           "the trust file has no \"services\", and ACCESS_POLICIES is off");
    strings_take(&asked->request.audiences, string_join(SERVICE_SCHEME, asked->services.items[0]));
}

/* Tries once each dependency that the answer needs. `issuer` is the token's, or NULL without one. False if
 * the settings do not allow that. */
static bool fetch_needs(struct app *app, const char *issuer, const struct gate *gate, bool own)
{
    struct dependency *policies = trust_services_awaited(app->issuance.trust);
    bool needs_any =
        own || policies || (issuer && trust_policy_find_issuer(app->issuance.trust->policy, issuer));
    struct dependency *dependency;
    TAILQ_FOREACH(dependency, &app->loop.dependencies, link)
        if (dependency != policies && (own || !same_string(dependency->name, issuer)))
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

/* Returns the bare token, or NULL after saying why there is none. */
static const char *read_token(struct text *input, struct jwt *jwt)
{
    struct error error;
    if (!read_input(input, &error)) {
        say("refused: there is no token on standard input: %s", error.text);
        return NULL;
    }
    const char *bare = unwrap_token(input);
    if (jwt_parse(bare, jwt, &error))
        return bare;
    say("refused: %s", *bare ? error.text : "there is no token on standard input");
    return NULL;
}

static struct decision_input input_of(const struct app *app, const struct asked *asked,
                                      const struct gate *gate, struct strings *audiences)
{
    const struct trust *trust = app->issuance.trust;
    const struct service *service = app->issuance.metadata ? metadata_service(app->issuance.metadata) : NULL;
    *audiences = service ? service_audiences(service) : app->audiences;
    return (struct decision_input){ .defaults = &app->issuance.defaults,
                                    .usual_audiences = audiences,
                                    .policy = trust->policy,
                                    .request = &asked->request,
                                    .gate = gate,
                                    .has_services = trust_has_services(trust),
                                    .service =
                                        trust_find_service(trust, token_request_service(&asked->request)),
                                    .now = clock_unix_seconds(),
                                    .jti = SAMPLE_JTI };
}

/* Says how the service's AccessPolicy stands. False if that is not known. */
static bool say_source(const struct trust *trust, const char *name)
{
    if (!trust->access_policies)
        return true;
    const struct dependency *awaited = trust_services_awaited(trust);
    OWNED_STRING standing = access_policies_explain(trust->access_policies, name);
    if (awaited)
        say("cannot tell without the cluster's AccessPolicies: %s", dependency_cause(awaited));
    else if (standing)
        say("the AccessPolicy %s: %s", name, standing);
    else if (trust_find_service(trust, name))
        say("the policy of %s is in the trust file", name);
    else
        say("there is no AccessPolicy %.130s; see kubectl get accesspolicies -A", name);
    return !awaited;
}

static enum exit_code answer(struct app *app, const struct asked *asked, const struct gate *gate)
{
    OWNED_TEXT text = { 0 };
    OWNED_JWT jwt = { 0 };
    const char *token = asked->callers.count == 0 ? read_token(&text, &jwt) : NULL;
    if (!token && asked->callers.count == 0)
        return EXIT_FAILED;
    const char *own_issuer =
        token && settings_signer(app->settings)->publishes_keys ? app->issuance.defaults.issuer : NULL;
    OWNED_STRING of_services = own_issuer ? services_issuer(own_issuer) : NULL;
    bool for_service =
        own_issuer && same_string(jwt.issuer, of_services) && json_has(jwt.claims, CALLER_CLAIM);
    bool own = own_issuer && same_string(jwt.issuer, own_issuer);
    if (!fetch_needs(app, jwt.issuer, gate, own || for_service))
        return EXIT_BAD_SETTINGS;
    if (!say_source(app->issuance.trust, token_request_service(&asked->request))) {
        app_log_out(app, DEPENDENCY_NEVER);
        return EXIT_BAD_SETTINGS;
    }

    struct strings audiences;
    struct decision_input input = input_of(app, asked, gate, &audiences);
    bool admitted = !token        ? explain_account(asked, &input)
                    : for_service ? explain_service_token(app, asked, token, &input)
                                  : (own ? explain_own_token : explain_token)(app, asked, &jwt, &input);
    app_log_out(app, DEPENDENCY_NEVER);
    return admitted ? EXIT_CLEAN : EXIT_FAILED;
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    CLEANUP(asked_free) struct asked asked = { 0 };
    const struct command_flag flags[] = { { "--scope", &asked.request.scopes, " " },
                                          { "--audience", &asked.request.audiences, "" },
                                          { "--gate", &asked.gates, "" },
                                          { "--service", &asked.services, "" },
                                          { "--caller", &asked.callers, "" },
                                          { "--request", &asked.requests, "" },
                                          { 0 } };
    settings_read_command_flags(settings, arguments, flags);
    if (!SETTING_GIVEN(settings, TRUST_FILE))
        settings_add_error(settings, "TRUST_FILE", "it is missing, and explain needs it");
    app_begin(&app, settings);
    app.loop.single_attempt = true;
    app_add_trust(&app);
    const struct gate *gate = chosen_gate(&app, &asked.gates, &asked.request);
    read_service_flags(&app, &asked);
    if (token_request_service(&asked.request))
        app_add_access_policies(&app, token_request_service(&asked.request));
    return settings_print_errors(settings) ? EXIT_BAD_SETTINGS : answer(&app, &asked, gate);
}

const struct command explain_command = {
    .name = "explain",
    .arguments = "[--scope SCOPE]... [--audience AUDIENCE]... [--gate NAME] [--service NAME]",
    .summary = "Say what a caller's token would get, or why it would be refused.",
    .help = "It reads the token on standard input, fetches its issuer's keys, and applies the trust\n"
            "file. Run it with the settings of the server. It issues no token.\n"
            "The token may be bare, or in any format that the proxy writes.\n"
            "\n"
            "  --scope SCOPE         Ask for this scope only. It may be repeated.\n"
            "  --audience AUDIENCE   Ask for this audience only. It may be repeated.\n"
            "  --gate NAME           Say what this gate would answer instead.\n"
            "  --service NAME        Ask for a token for this service, which is NAMESPACE/NAME.\n"
            "                        With ACCESS_POLICIES, it reads the cluster's AccessPolicies.\n"
            "  --request REQUEST     Also say what its guard would answer, as to \"POST /search\".\n"
            "  --caller NS/ACCOUNT   Ask as this service account of the cluster, and read no token.\n"
            "\n"
            "It exits 0 if the token or the request is admitted, 1 if it is refused, and 2\n"
            "for a configuration error.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy explain --trust-file trust.json --scope read <token.jwt",
    .settings = (const enum setting_id[]){ SETTING_TRUST_FILE, SETTING_COUNT },
    .run = run,
};
