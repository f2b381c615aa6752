#include "cli/app.h"

#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "config/setting_parsers.h"
#include "config/trust_file.h"
#include "config/validate.h"
#include "sign/key_signer.h"
#include "sign/plugin_signer.h"
#include "sign/transit_signer.h"
#include "vault/http.h"

enum { LEAST_LOG_OUT_MS = 500, MOST_LOG_OUT_MS = 2000 };

static struct backoff usual_backoff(const struct settings *settings)
{
    return (struct backoff){ SETTING_NUMBER(settings, RETRY_INITIAL), SETTING_NUMBER(settings, RETRY_MAX) };
}

static struct token_defaults defaults_of(const struct settings *settings)
{
    const struct signer_type *signer = settings_signer(settings);
    struct token_defaults defaults = {
        .issuer = SETTING_TEXT(settings, TOKEN_ISSUER),
        .anonymous_subject = SETTING_TEXT(settings, TOKEN_SUBJECT),
        .subject_is_reserved = settings_admit_anonymous(settings) && signer->takes_claims,
        .anonymous_grant = { .ttl_s = SETTING_NUMBER(settings, TOKEN_TTL) / 1000,
                             .role = signer->takes_role ? string_copy(SETTING_TEXT(settings, ROLE)) : NULL },
        .writes_client_id = SETTING_NUMBER(settings, TOKEN_PROFILE) == PROFILE_RFC9068,
        .sets_claims = signer->takes_claims,
    };
    strings_add_split(&defaults.anonymous_grant.scopes.items, SETTING_TEXT(settings, TOKEN_SCOPES),
                      SCOPE_SEPARATORS);
    return defaults;
}

static void list_audiences(const struct settings *settings, struct strings *out)
{
    bool listed =
        SETTING_GIVEN(settings, SERVICE_METADATA_URL) || SETTING_GIVEN(settings, SERVICE_METADATA_FILE);
    const char *fallback = settings->dev && !listed ? "dev-service" : "";
    OWNED_STRINGS names = { 0 };
    strings_add_split(
        &names, SETTING_GIVEN(settings, TOKEN_AUDIENCE) ? SETTING_TEXT(settings, TOKEN_AUDIENCE) : fallback,
        SCOPE_SEPARATORS);
    for (size_t i = 0; i < names.count; i++)
        if (!strings_contain(out, names.items[i]))
            strings_add(out, names.items[i]);
}

void app_begin(struct app *app, struct settings *settings)
{
    app->settings = settings;
    loop_init(&app->loop);
    app->issuance = (struct issuance){ .loop = &app->loop, .defaults = defaults_of(settings) };
    list_audiences(settings, &app->audiences);
    struct error reported;
    if (SETTING_GIVEN(settings, RETRY_STATUSES))
        (void)!read_statuses(SETTING_TEXT(settings, RETRY_STATUSES), app->loop.retry_statuses, &reported);
}

/* NULL if the report says why. */
static struct trust_policy *read_trust_file(struct app *app, struct trust_report *report)
{
    OWNED_TEXT text = { 0 };
    struct error error;
    if (!file_read(SETTING_TEXT(app->settings, TRUST_FILE), FILE_MAX_SIZE, &text, &error)) {
        strings_add(&report->errors, error.text);
        return NULL;
    }
    struct trust_file_options options = { .roles = settings_signer(app->settings)->takes_role,
                                          .own_issuer = app->issuance.defaults.issuer };
    struct trust_policy *policy = trust_file_parse(&text, &options, report);
    if (policy)
        return policy;
    strings_add_all(&report->errors, &report->failures);
    watch_await_change(app->trust_watch);
    OWNED_STRINGS urls = { 0 };
    if (trust_file_list_issuers(&text, &options, &urls))
        trust_cut_off_others(app->issuance.trust, &urls);
    return NULL;
}

static void apply_policy(struct app *app, struct trust_policy *policy, struct trust_report *report)
{
    struct error error;
    if (policy && !trust_apply(app->issuance.trust, policy, &error))
        strings_add(&report->errors, error.text);
    trust_end_preparing(app->issuance.trust);
}

static bool reload_trust(void *arg, struct error *error)
{
    struct app *app = arg;
    OWNED_TRUST_REPORT report = { 0 };
    struct trust_policy *policy = read_trust_file(app, &report);
    if (policy && !trust_prepare(app->issuance.trust, policy)) {
        trust_policy_free(policy);
        watch_continue(app->trust_watch);
        return false;
    }
    apply_policy(app, policy, &report);
    if (report.errors.count > 0) {
        OWNED_TEXT joined = { 0 };
        strings_join(&report.errors, " | ", &joined);
        return fail(error, "%s", joined.data);
    }
    for (size_t i = 0; i < report.overruled.count; i++) { /* a test never blocks an emergency */
        error_set(error, "TRUST_FILE: %s", report.overruled.items[i]);
        LOG(LOG_LEVEL_WARN, "doubtful setting", LOG_STRING("warning", error->text));
    }
    loop_announce_change(&app->loop); /* an awaited issuer may be gone */
    return true;
}

void app_add_trust(struct app *app)
{
    struct settings *settings = app->settings;
    if (!SETTING_GIVEN(settings, TRUST_FILE) || settings->values[SETTING_TRUST_FILE].invalid)
        return;
    struct backoff slow = { SETTING_NUMBER(settings, ISSUER_RETRY_INITIAL),
                            SETTING_NUMBER(settings, ISSUER_RETRY_MAX) };
    app->issuance.trust = trust_new(&app->loop, usual_backoff(settings), slow);
    app->trust_watch = watch_new(app->loop.watcher, SETTING_TEXT(settings, TRUST_FILE), reload_trust, app);
    OWNED_TRUST_REPORT report = { 0 };
    apply_policy(app, read_trust_file(app, &report), &report);
    for (size_t i = 0; i < report.errors.count; i++)
        settings_add_error(settings, "TRUST_FILE", "%s", report.errors.items[i]);
    for (size_t i = 0; i < report.overruled.count; i++)
        settings_add_warning(settings, "TRUST_FILE", "%s", report.overruled.items[i]);
}

static void add_metadata(struct app *app)
{
    struct settings *settings = app->settings;
    struct metadata_options options = {
        .url = SETTING_TEXT(settings, SERVICE_METADATA_URL),
        .file = SETTING_TEXT(settings, SERVICE_METADATA_FILE),
        .audiences = &app->audiences,
        .ca_file = SETTING_TEXT(settings, SERVICE_METADATA_CA_FILE),
        /* With the plugin the choice shows only in the envelope; elsewhere it is the token's audience. */
        .choice = { .wanted = SETTING_TEXT(settings, SERVICE_METADATA_SELECT),
                    .may_guess = !settings_signer(settings)->takes_claims },
        .backoff = usual_backoff(settings),
        .refresh_ms = SETTING_NUMBER(settings, SERVICE_METADATA_REFRESH),
    };
    struct error error;
    app->issuance.metadata = metadata_new(&app->loop, &options, &error);
    if (!app->issuance.metadata)
        settings_add_error(settings, "SERVICE_METADATA_CA_FILE", "%s", error.text);
}

static struct vault_options vault_options_of(struct app *app)
{
    const struct settings *settings = app->settings;
    struct tls_paths tls = { .ca_file = SETTING_TEXT(settings, VAULT_CACERT),
                             .ca_pem = SETTING_TEXT(settings, VAULT_CACERT_BYTES),
                             .ca_directory = SETTING_TEXT(settings, VAULT_CAPATH),
                             .certificate_file = SETTING_TEXT(settings, VAULT_CLIENT_CERT),
                             .key_file = SETTING_TEXT(settings, VAULT_CLIENT_KEY) };
    bool tokenless = strcasecmp(SETTING_TEXT(settings, VAULT_TOKEN_FILE), "none") == 0;
    const char *token = SETTING_GIVEN(settings, VAULT_TOKEN) ? SETTING_TEXT(settings, VAULT_TOKEN) : NULL;
    return (struct vault_options){
        .http = { .address = settings->values[settings_vault_address(settings)].text,
                  .namespace = SETTING_TEXT(settings, VAULT_NAMESPACE),
                  .headers = SETTING_TEXT(settings, VAULT_HEADERS),
                  .refuses_redirects = SETTING_NUMBER(settings, VAULT_DISABLE_REDIRECTS),
                  .connection = { .tls = tls,
                                  .proxy = settings->values[settings_vault_proxy(settings)].text,
                                  .proxy_setting = setting_table[settings_vault_proxy(settings)].name,
                                  .ca_setting = "VAULT_CACERT",
                                  .server_name = SETTING_TEXT(settings, VAULT_TLS_SERVER_NAME),
                                  .skip_verify = SETTING_NUMBER(settings, VAULT_SKIP_VERIFY) } },
        .token = tokenless ? "" : token,
        .token_file = tokenless ? NULL : SETTING_TEXT(settings, VAULT_TOKEN_FILE),
        .login = { .role = SETTING_TEXT(settings, VAULT_AUTH_ROLE),
                   .mount = SETTING_TEXT(settings, VAULT_AUTH_MOUNT),
                   .jwt_file = SETTING_TEXT(settings, VAULT_AUTH_JWT_FILE),
                   .backoff = usual_backoff(settings),
                   .last_token = &app->login_token },
    };
}

static struct signer *new_signer(struct app *app, struct error *error)
{
    const struct settings *settings = app->settings;
    struct signer_options common = { usual_backoff(settings), SETTING_NUMBER(settings, SIGNER_GRACE),
                                     SETTING_NUMBER(settings, TOKEN_PROFILE) == PROFILE_RFC9068 ? "at+jwt"
                                                                                                : "JWT" };
    const struct signer_type *type = settings_signer(settings);
    if (type == &key_signer_type)
        return key_signer_new(&app->loop, SETTING_TEXT(settings, SIGNING_KEY_FILE), &common, error);
    if (SETTING_NUMBER(settings, VAULT_SKIP_VERIFY))
        log_write(LOG_LEVEL_WARN, "VAULT_SKIP_VERIFY is on: anyone on the path can take the Vault token",
                  NULL);
    if (type == &transit_signer_type) {
        struct transit_options options = { SETTING_TEXT(settings, TRANSIT_MOUNT),
                                           SETTING_TEXT(settings, TRANSIT_KEY),
                                           SETTING_NUMBER(settings, TRANSIT_PUBLISH_AHEAD) / 1000,
                                           vault_options_of(app), common };
        return transit_signer_new(&app->loop, &options, error);
    }
    struct plugin_options options = {
        .sign_path = SETTING_TEXT(settings, SIGN_PATH),
        .anonymous_role = settings_admit_anonymous(settings) ? SETTING_TEXT(settings, ROLE) : NULL,
        .rule_roles = app->issuance.trust ? &app->issuance.trust->roles : NULL,
        .vault = vault_options_of(app),
        .common = common,
    };
    return plugin_signer_new(&app->loop, &options, error);
}

static void add_signer(struct app *app)
{
    struct error error;
    app->issuance.signer = new_signer(app, &error);
    if (!app->issuance.signer)
        settings_add_error(app->settings,
                           settings_signer(app->settings) == &key_signer_type
                               ? "SIGNING_KEY_FILE"
                               : "VAULT_CACERT, VAULT_CAPATH, VAULT_CLIENT_CERT or VAULT_CLIENT_KEY",
                           "%s", error.text);
}

struct tls_paths app_listener_tls(const struct settings *settings)
{
    return (struct tls_paths){ .ca_file = SETTING_TEXT(settings, TLS_CLIENT_CA_FILE),
                               .certificate_file = SETTING_TEXT(settings, TLS_CERT_FILE),
                               .key_file = SETTING_TEXT(settings, TLS_KEY_FILE) };
}

static void check_listener_tls(struct app *app)
{
    struct tls_paths paths = app_listener_tls(app->settings);
    struct error error;
    struct tls_files *files = tls_files_new(app->loop.watcher, &paths, &error);
    if (!files)
        settings_add_error(app->settings, "TLS_CERT_FILE, TLS_KEY_FILE or TLS_CLIENT_CA_FILE", "%s",
                           error.text);
    tls_files_free(files);
}

/* Each part whose own settings are sound is built, so that one run reports the errors in every file. */
void app_add_all(struct app *app)
{
    struct settings *settings = app->settings;
    settings_validate(settings);
    environment_review(settings);
    if (settings_are_sound(settings, SETTING_TLS_CERT_FILE, SETTING_TLS_CLIENT_CA_FILE))
        check_listener_tls(app);
    if (settings_are_sound(settings, SETTING_SERVICE_METADATA_URL, SETTING_TOKEN_AUDIENCE))
        add_metadata(app);
    app_add_trust(app);
    if (!settings->values[SETTING_SIGNING_KEY_FILE].rejected &&
        settings_are_sound(settings, SETTING_VAULT_ADDR, SETTING_VAULT_SKIP_VERIFY))
        add_signer(app);
}

static void stop_when_all_tried(void *arg)
{
    struct loop *loop = arg;
    bool all_tried = true;
    struct dependency *dependency;
    TAILQ_FOREACH(dependency, &loop->dependencies, link) {
        if (dependency->machine.resolved || dependency->machine.failed)
            dependency_stop(dependency);
        all_tried = all_tried && dependency->machine.stopped;
    }
    if (all_tried)
        event_base_loopbreak(loop->base);
}

void app_try_once(struct app *app)
{
    app->loop.on_change = stop_when_all_tried;
    app->loop.arg = &app->loop;
    event_base_dispatch(app->loop.base);
}

void app_close(struct app *app)
{
    struct issuance *issuance = &app->issuance;
    app->loop.on_change = NULL;
    issuance->closed = true;
    signer_free(issuance->signer);
    issuance->signer = NULL;
    watch_free(app->trust_watch);
    app->trust_watch = NULL;
    trust_free(issuance->trust);
    issuance->trust = NULL;
    metadata_free(issuance->metadata);
    issuance->metadata = NULL;
    rate_limit_free(issuance->rate_limit);
    issuance->rate_limit = NULL;
}

void app_log_out(struct app *app, int64_t deadline)
{
    app_close(app);
    if (app->login_token.length == 0)
        return;
    int64_t now = clock_monotonic_ms();
    int64_t wait_ms = deadline - now < MOST_LOG_OUT_MS ? deadline - now : MOST_LOG_OUT_MS;
    struct vault_options options = vault_options_of(app);
    vault_revoke(&app->loop, &options.http, app->login_token.data,
                 now + (wait_ms > LEAST_LOG_OUT_MS ? wait_ms : LEAST_LOG_OUT_MS));
}

void app_end(struct app *app)
{
    app_close(app);
    grant_free(&app->issuance.defaults.anonymous_grant);
    strings_free(&app->audiences);
    text_free(&app->login_token);
    loop_destroy(&app->loop);
}
