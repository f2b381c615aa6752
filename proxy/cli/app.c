#include "cli/app.h"

#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "config/environment.h"
#include "config/setting_parsers.h"
#include "config/trust_file.h"
#include "config/validate.h"
#include "sign/key_signer.h"
#include "sign/plugin_signer.h"
#include "sign/transit_signer.h"
#include "vault/revoke.h"

enum { LEAST_LOG_OUT_MS = 500, MOST_LOG_OUT_MS = 2000 };

static struct backoff usual_backoff(const struct settings *settings)
{
    return (struct backoff){ SETTING_NUMBER(settings, RETRY_INITIAL), SETTING_NUMBER(settings, RETRY_MAX) };
}

void assembly_begin(struct assembly *assembly, struct settings *settings)
{
    assembly->settings = settings;
    supervisor_init(&assembly->supervisor);
    struct error reported;
    if (SETTING_GIVEN(settings, RETRY_STATUSES))
        (void)!read_statuses(SETTING_TEXT(settings, RETRY_STATUSES), assembly->supervisor.retry_statuses,
                             &reported);
}

/* NULL after adding the mistakes. */
static struct trust_policy *read_trust_file(struct assembly *assembly, struct strings *mistakes)
{
    OWNED_TEXT text = { 0 };
    struct error error;
    if (!file_read(SETTING_TEXT(assembly->settings, TRUST_FILE), FILE_MAX_SIZE, &text, &error)) {
        strings_add(mistakes, error.text);
        return NULL;
    }
    bool plugin = settings_signer(assembly->settings) == SIGNER_PLUGIN;
    struct trust_policy *policy = trust_file_parse(&text, plugin, mistakes);
    if (policy)
        return policy;
    watch_await_change(assembly->trust_watch);
    OWNED_STRINGS urls = { 0 };
    if (trust_file_list_issuers(&text, plugin, &urls))
        trust_cut_off_others(assembly->trust, &urls);
    return NULL;
}

static void apply_policy(struct assembly *assembly, struct trust_policy *policy, struct strings *mistakes)
{
    struct error error;
    if (policy && !trust_apply(assembly->trust, policy, &error))
        strings_add(mistakes, error.text);
    trust_end_preparing(assembly->trust);
}

static bool reload_trust(void *arg, struct error *error)
{
    struct assembly *assembly = arg;
    OWNED_STRINGS mistakes = { 0 };
    struct trust_policy *policy = read_trust_file(assembly, &mistakes);
    if (policy && !trust_prepare(assembly->trust, policy)) {
        trust_policy_free(policy);
        watch_continue(assembly->trust_watch);
        return false;
    }
    apply_policy(assembly, policy, &mistakes);
    if (mistakes.count == 0) {
        supervisor_announce_change(&assembly->supervisor); /* an awaited issuer may be gone */
        return true;
    }
    OWNED_TEXT joined = { 0 };
    strings_join(&mistakes, " | ", &joined);
    return fail(error, "%s", joined.data);
}

void assembly_add_trust(struct assembly *assembly)
{
    struct settings *settings = assembly->settings;
    if (!SETTING_GIVEN(settings, TRUST_FILE) || settings->values[SETTING_TRUST_FILE].invalid)
        return;
    struct backoff slow = { SETTING_NUMBER(settings, ISSUER_RETRY_INITIAL),
                            SETTING_NUMBER(settings, ISSUER_RETRY_MAX) };
    assembly->trust = trust_new(&assembly->supervisor, usual_backoff(settings), slow);
    if (settings_admit_anonymous(settings) && settings_signer(settings) != SIGNER_PLUGIN)
        assembly->trust->reserved_subject = SETTING_TEXT(settings, TOKEN_SUBJECT);
    assembly->trust_watch =
        watch_new(assembly->supervisor.watcher, SETTING_TEXT(settings, TRUST_FILE), reload_trust, assembly);
    OWNED_STRINGS mistakes = { 0 };
    apply_policy(assembly, read_trust_file(assembly, &mistakes), &mistakes);
    for (size_t i = 0; i < mistakes.count; i++)
        settings_add_mistake(settings, "TRUST_FILE", "%s", mistakes.items[i]);
}

static void add_metadata(struct assembly *assembly)
{
    struct settings *settings = assembly->settings;
    struct metadata_options options = {
        .url = SETTING_TEXT(settings, SERVICE_METADATA_URL),
        .file = SETTING_TEXT(settings, SERVICE_METADATA_FILE),
        .ca_file = SETTING_TEXT(settings, SERVICE_METADATA_CA_FILE),
        /* With the plugin the choice shows only in the envelope; elsewhere it is the token's audience. */
        .choice = { .wanted = SETTING_TEXT(settings, SERVICE_METADATA_SELECT),
                    .may_guess = settings_signer(settings) == SIGNER_PLUGIN },
        .backoff = usual_backoff(settings),
        .refresh_ms = SETTING_NUMBER(settings, SERVICE_METADATA_REFRESH),
    };
    struct error error;
    assembly->metadata = metadata_new(&assembly->supervisor, &options, &error);
    if (!assembly->metadata)
        settings_add_mistake(settings, "SERVICE_METADATA_CA_FILE", "%s", error.text);
}

/* NULL if it comes from a file or a login, and empty if none is to be sent. */
static const char *fixed_vault_token(const struct settings *settings)
{
    if (strcasecmp(SETTING_TEXT(settings, VAULT_TOKEN_FILE), "none") == 0)
        return "";
    return SETTING_GIVEN(settings, VAULT_TOKEN) ? SETTING_TEXT(settings, VAULT_TOKEN) : NULL;
}

static struct vault_options vault_options_of(struct assembly *assembly)
{
    const struct settings *settings = assembly->settings;
    struct tls_paths tls = { .ca_file = SETTING_TEXT(settings, VAULT_CACERT),
                             .ca_pem = SETTING_TEXT(settings, VAULT_CACERT_BYTES),
                             .ca_directory = SETTING_TEXT(settings, VAULT_CAPATH),
                             .certificate_file = SETTING_TEXT(settings, VAULT_CLIENT_CERT),
                             .key_file = SETTING_TEXT(settings, VAULT_CLIENT_KEY) };
    return (struct vault_options){
        .http = { .address = settings->values[settings_vault_address(settings)].text,
                  .namespace = SETTING_TEXT(settings, VAULT_NAMESPACE),
                  .headers = SETTING_TEXT(settings, VAULT_HEADERS),
                  .refuses_redirects = SETTING_NUMBER(settings, VAULT_DISABLE_REDIRECTS),
                  .connection = { .tls = tls,
                                  .proxy = settings->values[settings_vault_proxy(settings)].text,
                                  .ca_setting = "VAULT_CACERT",
                                  .server_name = SETTING_TEXT(settings, VAULT_TLS_SERVER_NAME),
                                  .skip_verify = SETTING_NUMBER(settings, VAULT_SKIP_VERIFY) } },
        .token = fixed_vault_token(settings),
        .token_file = SETTING_TEXT(settings, VAULT_TOKEN_FILE),
        .login = { .role = SETTING_TEXT(settings, VAULT_AUTH_ROLE),
                   .mount = SETTING_TEXT(settings, VAULT_AUTH_MOUNT),
                   .jwt_file = SETTING_TEXT(settings, VAULT_AUTH_JWT_FILE),
                   .backoff = usual_backoff(settings),
                   .last_token = &assembly->login_token },
    };
}

static struct signer *new_signer(struct assembly *assembly, struct error *error)
{
    const struct settings *settings = assembly->settings;
    struct signer_timing timing = { usual_backoff(settings), SETTING_NUMBER(settings, SIGNER_GRACE) };
    enum signer_kind kind = settings_signer(settings);
    if (kind == SIGNER_KEY)
        return key_signer_new(&assembly->supervisor, SETTING_TEXT(settings, SIGNING_KEY_FILE), &timing,
                              error);
    if (SETTING_NUMBER(settings, VAULT_SKIP_VERIFY))
        log_write(LOG_LEVEL_WARN, "VAULT_SKIP_VERIFY is on: anyone on the path can take the Vault token",
                  NULL);
    if (kind == SIGNER_TRANSIT) {
        struct transit_options options = { SETTING_TEXT(settings, TRANSIT_MOUNT),
                                           SETTING_TEXT(settings, TRANSIT_KEY),
                                           SETTING_NUMBER(settings, TRANSIT_PUBLISH_AHEAD) / 1000,
                                           vault_options_of(assembly), timing };
        return transit_signer_new(&assembly->supervisor, &options, error);
    }
    struct plugin_options options = {
        .sign_path = SETTING_TEXT(settings, SIGN_PATH),
        .anonymous_role = settings_admit_anonymous(settings) ? SETTING_TEXT(settings, ROLE) : NULL,
        .rule_roles = assembly->trust ? &assembly->trust->roles : NULL,
        .vault = vault_options_of(assembly),
        .timing = timing,
    };
    return plugin_signer_new(&assembly->supervisor, &options, error);
}

static void add_signer(struct assembly *assembly)
{
    struct error error;
    assembly->signer = new_signer(assembly, &error);
    if (!assembly->signer)
        settings_add_mistake(assembly->settings,
                             settings_signer(assembly->settings) == SIGNER_KEY
                                 ? "SIGNING_KEY_FILE"
                                 : "VAULT_CACERT, VAULT_CAPATH, VAULT_CLIENT_CERT or VAULT_CLIENT_KEY",
                             "%s", error.text);
}

struct tls_paths assembly_listener_tls(const struct settings *settings)
{
    return (struct tls_paths){ .ca_file = SETTING_TEXT(settings, TLS_CLIENT_CA_FILE),
                               .certificate_file = SETTING_TEXT(settings, TLS_CERT_FILE),
                               .key_file = SETTING_TEXT(settings, TLS_KEY_FILE) };
}

static void check_listener_tls(struct assembly *assembly)
{
    struct tls_paths paths = assembly_listener_tls(assembly->settings);
    struct error error;
    struct tls_files *files = tls_files_new(assembly->supervisor.watcher, &paths, &error);
    if (!files)
        settings_add_mistake(assembly->settings, "TLS_CERT_FILE, TLS_KEY_FILE or TLS_CLIENT_CA_FILE", "%s",
                             error.text);
    tls_files_free(files);
}

/* Each part whose own settings are sound is built, so that one run reports the mistakes in every file. */
void assembly_add_all(struct assembly *assembly)
{
    struct settings *settings = assembly->settings;
    settings_validate(settings);
    environment_review(settings);
    if (settings_are_sound(settings, SETTING_TLS_CERT_FILE, SETTING_TLS_CLIENT_CA_FILE))
        check_listener_tls(assembly);
    if (settings_are_sound(settings, SETTING_SERVICE_METADATA_URL, SETTING_SERVICE_METADATA_REFRESH))
        add_metadata(assembly);
    assembly_add_trust(assembly);
    if (!settings->values[SETTING_SIGNING_KEY_FILE].blamed &&
        settings_are_sound(settings, SETTING_VAULT_ADDR, SETTING_VAULT_SKIP_VERIFY))
        add_signer(assembly);
}

static void stop_when_all_tried(void *arg)
{
    struct supervisor *supervisor = arg;
    bool all_tried = true;
    struct driver *driver;
    TAILQ_FOREACH(driver, &supervisor->drivers, link) {
        if (driver->machine.resolved || driver->machine.failed)
            driver_stop(driver);
        all_tried = all_tried && driver->machine.stopped;
    }
    if (all_tried)
        event_base_loopbreak(supervisor->base);
}

void assembly_try_once(struct assembly *assembly)
{
    assembly->supervisor.on_change = stop_when_all_tried;
    assembly->supervisor.arg = &assembly->supervisor;
    event_base_dispatch(assembly->supervisor.base);
}

void assembly_close(struct assembly *assembly)
{
    assembly->supervisor.on_change = NULL;
    signer_free(assembly->signer);
    watch_free(assembly->trust_watch);
    trust_free(assembly->trust);
    metadata_free(assembly->metadata);
    assembly->signer = NULL;
    assembly->trust_watch = NULL;
    assembly->trust = NULL;
    assembly->metadata = NULL;
}

void assembly_log_out(struct assembly *assembly, int64_t deadline)
{
    assembly_close(assembly);
    if (assembly->login_token.length == 0)
        return;
    int64_t now = clock_monotonic_ms();
    int64_t wait_ms = deadline - now < MOST_LOG_OUT_MS ? deadline - now : MOST_LOG_OUT_MS;
    struct vault_options options = vault_options_of(assembly);
    vault_revoke(&assembly->supervisor, &options.http, assembly->login_token.data,
                 now + (wait_ms > LEAST_LOG_OUT_MS ? wait_ms : LEAST_LOG_OUT_MS));
}

void assembly_end(struct assembly *assembly)
{
    assembly_close(assembly);
    text_free(&assembly->login_token);
    supervisor_destroy(&assembly->supervisor);
}
