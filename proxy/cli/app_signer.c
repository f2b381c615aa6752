#include "cli/app_signer.h"

#include <strings.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "config/modes.h"
#include "sign/key_signer.h"
#include "sign/managed_signer.h"
#include "sign/oauth_signer.h"
#include "sign/plugin_signer.h"
#include "sign/transit_signer.h"

enum { LEAST_LOG_OUT_MS = 500, MOST_LOG_OUT_MS = 2000, USUAL_PERIOD_S = 7 * 24 * 3600 };

static struct vault_options vault_options_of(struct app_signer *app)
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
                   .backoff = settings_backoff(settings),
                   .last_token = &app->login_token },
    };
}

static struct signer *new_key_signer(struct app_signer *app, const struct signer_options *common,
                                     struct error *error)
{
    return key_signer_new(app->issuance->loop, SETTING_TEXT(app->settings, SIGNING_KEY_FILE), common, error);
}

static struct key_store *open_store(const struct settings *settings, enum store_use use, const char *place,
                                    struct loop *loop, struct error *error)
{
    const char *secret = key_store_secret(place);
    struct cluster_options cluster = settings_cluster(settings);
    struct key_store *store =
        secret ? secret_store_new(loop, use, &cluster, secret, error) : file_store_new(loop, use, place);
    int64_t period_s = SETTING_NUMBER(settings, KEY_ROTATION) / 1000; /* 0 with another signer */
    if (store)
        store->period_s = period_s > 0 ? period_s : USUAL_PERIOD_S;
    return store;
}

struct key_store *open_key_store(const struct settings *settings, struct loop *loop, struct error *error)
{
    return open_store(settings, STORE_OF_KEYS, SETTING_TEXT(settings, KEY_STORE), loop, error);
}

struct key_store *open_ca_store(const struct settings *settings, struct loop *loop, struct error *error)
{
    return open_store(settings, STORE_OF_CA, SETTING_TEXT(settings, CA_STORE), loop, error);
}

static struct signer *new_managed_signer(struct app_signer *app, const struct signer_options *common,
                                         struct error *error)
{
    const char *import_file = SETTING_TEXT(app->settings, KEY_IMPORT_FILE);
    OWNED_JWKS imported = { 0 };
    if (import_file && !key_file_read(import_file, &imported, error))
        return NULL;
    struct key_store *store = open_key_store(app->settings, app->issuance->loop, error);
    bool makes_rsa = SETTING_NUMBER(app->settings, KEY_ALGORITHM) == KEYS_RS256;
    return store ? managed_signer_new(app->issuance->loop, store, makes_rsa, &imported, common) : NULL;
}

static struct signer *new_transit_signer(struct app_signer *app, const struct signer_options *common,
                                         struct error *error)
{
    const struct settings *settings = app->settings;
    struct transit_options options = { SETTING_TEXT(settings, TRANSIT_MOUNT),
                                       SETTING_TEXT(settings, TRANSIT_KEY),
                                       SETTING_NUMBER(settings, TRANSIT_PUBLISH_AHEAD) / 1000,
                                       vault_options_of(app), *common };
    return transit_signer_new(app->issuance->loop, &options, error);
}

static struct signer *new_plugin_signer(struct app_signer *app, const struct signer_options *common,
                                        struct error *error)
{
    const struct settings *settings = app->settings;
    struct plugin_options options = {
        .sign_path = SETTING_TEXT(settings, SIGN_PATH),
        .anonymous_role = settings_admit_anonymous(settings) || settings_hold_tokens(settings)
                              ? SETTING_TEXT(settings, ROLE)
                              : NULL,
        .rule_roles = app->issuance->trust ? &app->issuance->trust->roles : NULL,
        .vault = vault_options_of(app),
        .common = *common,
    };
    return plugin_signer_new(app->issuance->loop, &options, error);
}

/* So that the audit line names what is really asked for. */
static void replace_limit(struct settings *settings, enum setting_id id, struct strings *limit,
                          const struct strings *fixed)
{
    if (settings->values[id].given && !strings_same_set(limit, fixed))
        settings_add_warning(settings, setting_table[id].name,
                             "it is not what is asked for, since OAUTH_PARAMS replaces it; set only one");
    strings_free(limit);
    strings_add_all(limit, fixed);
}

/* What OAUTH_PARAMS replaces, no caller may narrow. */
static void note_fixed_parameters(struct app_signer *app)
{
    const struct form *params = &app->oauth_params;
    struct token_defaults *defaults = &app->issuance->defaults;
    struct grant *limits = &defaults->anonymous_grant;
    const char *scope = form_value(params, "scope");
    strings_add_split(&app->fixed_scopes, scope ? scope : "", " ");
    if (strings_contain(&params->names, "scope")) {
        defaults->fixed_scopes = &app->fixed_scopes;
        replace_limit(app->settings, SETTING_TOKEN_SCOPES, &limits->scopes.items, &app->fixed_scopes);
    }
    form_values(params, "audience", &app->fixed_audiences);
    if (strings_contain(&params->names, "audience"))
        replace_limit(app->settings, SETTING_TOKEN_AUDIENCE, &limits->audiences.items, &app->fixed_audiences);
    form_values(params, "resource", &app->fixed_audiences);
    if (strings_contain(&params->names, "audience") || app->fixed_audiences.count > 0)
        defaults->fixed_audiences = &app->fixed_audiences;
}

static struct signer *new_oauth_signer(struct app_signer *app, const struct signer_options *common,
                                       struct error *error)
{
    const struct settings *settings = app->settings;
    if (SETTING_GIVEN(settings, OAUTH_PARAMS) &&
        !form_parse(SETTING_TEXT(settings, OAUTH_PARAMS), &app->oauth_params, error))
        return NULL;
    note_fixed_parameters(app);
    const char *issuer_url = SETTING_TEXT(settings, ISSUER_URL);
    if (issuer_url)
        app->token_url = url_join(issuer_url, "/token/exchange");
    if (issuer_url && !settings_one_shot(settings)) /* which holds no token, and must end at a refusal */
        app->introspection_url = url_join(issuer_url, "/introspect");
    struct oauth_options options = {
        .url = issuer_url ? app->token_url : SETTING_TEXT(settings, OAUTH_TOKEN_URL),
        .grant = (enum oauth_grant_type)SETTING_NUMBER(settings, OAUTH_GRANT),
        .auth = (enum oauth_client_auth)SETTING_NUMBER(settings, OAUTH_CLIENT_AUTH),
        .identity_file = SETTING_TEXT(settings, OAUTH_IDENTITY_FILE),
        .client_id = SETTING_TEXT(settings, OAUTH_CLIENT_ID),
        .secret_file = SETTING_TEXT(settings, OAUTH_CLIENT_SECRET_FILE),
        .ca_file = SETTING_TEXT(settings, OAUTH_CA_FILE),
        .params = &app->oauth_params,
        .introspection_url = app->introspection_url,
        .check_interval_ms = SETTING_NUMBER(settings, TOKEN_CHECK_INTERVAL),
        .common = *common
    };
    return oauth_signer_new(app->issuance->loop, &options, error);
}

#define VAULT_FILES "VAULT_CACERT, VAULT_CAPATH, VAULT_CLIENT_CERT or VAULT_CLIENT_KEY"

static const struct builder {
    const struct signer_type *type;
    struct signer *(*build)(struct app_signer *app, const struct signer_options *common, struct error *error);
    enum setting_id first, last; /* its settings */
    const char *files;           /* those of them that can make it fail */
} builders[] = {
    { &key_signer_type, new_key_signer, SETTING_SIGNING_KEY_FILE, SETTING_SIGNING_KEY_FILE,
      "SIGNING_KEY_FILE" },
    { &managed_signer_type, new_managed_signer, SETTING_KEY_STORE, SETTING_KEY_IMPORT_FILE,
      "KEY_STORE or KEY_IMPORT_FILE" },
    { &transit_signer_type, new_transit_signer, SETTING_VAULT_ADDR, SETTING_VAULT_SKIP_VERIFY, VAULT_FILES },
    { &plugin_signer_type, new_plugin_signer, SETTING_VAULT_ADDR, SETTING_VAULT_SKIP_VERIFY, VAULT_FILES },
    { &oauth_signer_type, new_oauth_signer, SETTING_ISSUER_URL, SETTING_OAUTH_PARAMS, "OAUTH_CA_FILE" },
};

void app_signer_build(struct app_signer *app)
{
    struct settings *settings = app->settings;
    const struct builder *builder = builders;
    while (builder->type != settings_signer(settings))
        builder++;
    if (!settings_are_sound(settings, builder->first, builder->last))
        return;
    if (settings_use_vault(settings) && SETTING_NUMBER(settings, VAULT_SKIP_VERIFY))
        log_write(LOG_LEVEL_WARN, "VAULT_SKIP_VERIFY is on: anyone on the path can take the Vault token",
                  NULL);
    struct signer_options common = { settings_backoff(settings), SETTING_NUMBER(settings, SIGNER_GRACE),
                                     app->issuance->defaults.writes_client_id ? "at+jwt" : "JWT",
                                     settings_use_vault(settings) ? "Vault" : NULL };
    struct error error;
    app->issuance->signer = builder->build(app, &common, &error);
    if (!app->issuance->signer)
        settings_add_error(settings, builder->files, "%s", error.text);
}

void app_signer_free(struct app_signer *app)
{
    string_release(&app->token_url);
    string_release(&app->introspection_url);
    form_free(&app->oauth_params);
    strings_free(&app->fixed_scopes);
    strings_free(&app->fixed_audiences);
    text_free(&app->login_token);
}

void app_signer_log_out(struct app_signer *app, int64_t deadline)
{
    if (app->login_token.length == 0)
        return;
    int64_t now = clock_monotonic_ms();
    int64_t wait_ms = MAX(MIN(deadline - now, MOST_LOG_OUT_MS), LEAST_LOG_OUT_MS);
    struct vault_options options = vault_options_of(app);
    vault_revoke(app->issuance->loop, &options.http, app->login_token.data, now + wait_ms);
}
