#include "cli/app.h"

#include "base/file.h"
#include "base/log.h"
#include "config/environment.h"
#include "config/forward_list.h"
#include "config/modes.h"
#include "config/token_file_list.h"
#include "config/validate.h"
#include "keys/ca_bundle.h"
#include "sources/file_source.h"

/* Each once. `list` may be NULL. */
static void add_names(struct strings *out, const char *list)
{
    OWNED_STRINGS names = { 0 };
    strings_add_split(&names, list ? list : "", SCOPE_SEPARATORS);
    for (size_t i = 0; i < names.count; i++)
        if (!strings_contain(out, names.items[i]))
            strings_add(out, names.items[i]);
}

static bool has_service_list(const struct settings *settings)
{
    return SETTING_GIVEN(settings, SERVICE_METADATA_URL) || SETTING_GIVEN(settings, SERVICE_METADATA_FILE);
}

static struct token_defaults defaults_of(const struct settings *settings)
{
    const struct signer_type *signer = settings_signer(settings);
    struct token_defaults defaults = {
        .issuer =
            SETTING_GIVEN(settings, TOKEN_ISSUER) ? SETTING_TEXT(settings, TOKEN_ISSUER) : "http://localhost",
        .anonymous_subject = SETTING_TEXT(settings, TOKEN_SUBJECT),
        .subject_is_reserved =
            (settings_admit_anonymous(settings) || settings_hold_tokens(settings)) && signer->takes_claims,
        .anonymous_grant = { .ttl_s = SETTING_NUMBER(settings, TOKEN_TTL) / 1000,
                             .role = signer->takes_role ? string_copy(SETTING_TEXT(settings, ROLE)) : NULL },
        .writes_client_id = SETTING_NUMBER(settings, TOKEN_PROFILE) == PROFILE_RFC9068,
        .takes_claims = signer->takes_claims,
        .takes_request = signer->takes_request,
    };
    if (!signer->takes_request || SETTING_GIVEN(settings, TOKEN_SCOPES))
        add_names(&defaults.anonymous_grant.scopes.items, SETTING_TEXT(settings, TOKEN_SCOPES));
    if (signer->takes_request)
        add_names(&defaults.anonymous_grant.audiences.items, SETTING_TEXT(settings, TOKEN_AUDIENCE));
    return defaults;
}

void app_begin(struct app *app, struct settings *settings)
{
    app->settings = settings;
    loop_init(&app->loop);
    app->issuance = (struct issuance){ .loop = &app->loop, .defaults = defaults_of(settings) };
    app->signer = (struct app_signer){ .settings = settings, .issuance = &app->issuance };
    app->traffic = (struct app_traffic){ .settings = settings, .issuance = &app->issuance };
    add_names(&app->audiences, SETTING_TEXT(settings, TOKEN_AUDIENCE));
    if (settings->dev && app->audiences.count == 0 && !has_service_list(settings) &&
        !app->issuance.defaults.takes_request)
        strings_add(&app->audiences, "dev-service");
    struct error reported;
    if (SETTING_GIVEN(settings, RETRY_STATUSES))
        (void)!read_statuses(SETTING_TEXT(settings, RETRY_STATUSES), app->loop.retry_statuses, &reported);
}

void app_add_metadata(struct app *app)
{
    struct settings *settings = app->settings;
    if (!settings_are_sound(settings, SETTING_SERVICE_METADATA_URL, SETTING_TOKEN_AUDIENCE) ||
        !(has_service_list(settings) || app->audiences.count > 0))
        return;
    struct metadata_options options = {
        .url = SETTING_TEXT(settings, SERVICE_METADATA_URL),
        .file = SETTING_TEXT(settings, SERVICE_METADATA_FILE),
        .audiences = &app->audiences,
        .ca_file = SETTING_TEXT(settings, SERVICE_METADATA_CA_FILE),
        /* With the plugin the choice shows only in the envelope; elsewhere it is the token's audience. */
        .choice = { .wanted = SETTING_TEXT(settings, SERVICE_METADATA_SELECT),
                    .may_guess = !settings_signer(settings)->takes_claims },
        .backoff = settings_backoff(settings),
        .refresh_ms = SETTING_NUMBER(settings, SERVICE_METADATA_REFRESH),
    };
    struct error error;
    app->issuance.metadata = metadata_new(&app->loop, &options, &error);
    if (!app->issuance.metadata)
        settings_add_error(settings, "SERVICE_METADATA_CA_FILE", "%s", error.text);
}

void app_add_trust(struct app *app)
{
    struct settings *settings = app->settings;
    if (!SETTING_GIVEN(settings, TRUST_FILE) || settings->values[SETTING_TRUST_FILE].invalid)
        return;
    struct backoff slow = { SETTING_NUMBER(settings, ISSUER_RETRY_INITIAL),
                            SETTING_NUMBER(settings, ISSUER_RETRY_MAX) };
    app->issuance.trust = trust_new(&app->loop, settings_backoff(settings), slow);
    struct trust_file_options options = { .roles = settings_signer(settings)->takes_role,
                                          .own_issuer = SETTING_TEXT(settings, TOKEN_ISSUER),
                                          .longest_ttl_s = SETTING_NUMBER(settings, KEY_ROTATION) / 1000 };
    struct cluster_options cluster = settings_cluster(settings);
    OWNED_TRUST_REPORT report = { 0 };
    const char *path = SETTING_TEXT(settings, TRUST_FILE);
    file_source_start(app->issuance.trust, path, trust_file_config_map(path), &options, &cluster, &report);
    for (size_t i = 0; i < report.errors.count; i++)
        settings_add_error(settings, "TRUST_FILE", "%s", report.errors.items[i]);
    for (size_t i = 0; i < report.warnings.count; i++)
        settings_add_warning(settings, "TRUST_FILE", "%s", report.warnings.items[i]);
    /* Without the cluster's names, an issuer that is listed by its URL may be the one. */
    const struct trust_policy *policy = app->issuance.trust->policy;
    if (SETTING_NUMBER(settings, ACCESS_POLICIES) && policy && policy->cluster_names.count > 0 &&
        !policy->cluster)
        settings_add_error(settings, "TRUST_FILE", NEEDS_IN_CLUSTER);
}

void app_add_access_policies(struct app *app, const char *only)
{
    struct settings *settings = app->settings;
    struct trust *trust = app->issuance.trust;
    if (!trust || !SETTING_NUMBER(settings, ACCESS_POLICIES))
        return;
    struct access_policies_options options = { settings_cluster(settings), settings_backoff(settings),
                                               &trust->policy, only };
    struct error error;
    trust->access_policies = access_policies_new(&app->loop, &options, &error);
    if (!trust->access_policies)
        settings_add_error(settings, "ACCESS_POLICIES", "%s", error.text);
}

/* A service's token has its own audience, so an issuer of nothing else needs none. A rule that a reload adds
 * must still not give a token that is good everywhere. */
static void fill_in_audience(struct app *app)
{
    struct settings *settings = app->settings;
    const struct trust_policy *policy = app->issuance.trust ? app->issuance.trust->policy : NULL;
    if (!SETTING_GIVEN(settings, TRUST_FILE) || !settings_lack_audience(settings))
        return;
    /* A server cannot know yet whether a ConfigMap has services, and `check` must judge as it does. */
    bool read_later = trust_file_config_map(SETTING_TEXT(settings, TRUST_FILE)) != NULL;
    if (!read_later && !trust_has_services(app->issuance.trust)) {
        settings_reject(settings, SETTING_TOKEN_AUDIENCE, AUDIENCE_IS_MISSING);
        return;
    }
    if (policy && policy->rule_count > 0)
        settings_add_warning(settings, "TOKEN_AUDIENCE",
                             "it is unset, so a rule that names no audience gives TOKEN_ISSUER as one");
    strings_add(&app->audiences, app->issuance.defaults.issuer);
    app_add_metadata(app);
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

static void add_ca(struct app *app)
{
    struct settings *settings = app->settings;
    if (!SETTING_GIVEN(settings, CA_STORE) || settings_one_shot(settings) ||
        !settings_are_sound(settings, SETTING_CA_STORE, SETTING_SECURE_NAMES))
        return;
    struct error error;
    struct key_store *store = open_ca_store(settings, &app->loop, &error);
    if (!store) {
        settings_reject(settings, SETTING_CA_STORE, "%s", error.text);
        return;
    }
    app->issuance.ca = ca_new(&app->loop, store, settings_backoff(settings));
    if (!settings_listen_securely(settings) ||
        !read_server_names(SETTING_TEXT(settings, SECURE_NAMES), &app->secure_names, &error))
        return;
    app->issuance.secure_names = &app->secure_names;
    app->certificate = listener_certificate_new(&app->loop, app->issuance.ca, &app->secure_names,
                                                settings_backoff(settings));
}

static void add_ca_bundle(struct app *app)
{
    struct settings *settings = app->settings;
    if (!app->issuance.ca || !SETTING_GIVEN(settings, INJECT_WEBHOOK) ||
        !settings_are_sound(settings, SETTING_INJECT_WEBHOOK, SETTING_INJECT_WEBHOOK))
        return;
    struct cluster_options cluster = settings_cluster(settings);
    struct error error;
    app->ca_bundle = ca_bundle_new(&app->loop, &cluster, SETTING_TEXT(settings, INJECT_WEBHOOK),
                                   app->issuance.ca, settings_backoff(settings), &error);
    if (!app->ca_bundle)
        settings_reject(settings, SETTING_INJECT_WEBHOOK, "%s", error.text);
}

static bool is_issuer_file(const struct trust *trust, const char *path)
{
    for (size_t i = 0; trust && trust->policy && i < trust->policy->issuer_count; i++) {
        const struct trusted_issuer *issuer = &trust->policy->issuers[i];
        if (file_would_replace(path, issuer->source.ca_file) ||
            file_would_replace(path, issuer->source.bearer_token_file) ||
            file_would_replace(path, issuer->source.jwks_file))
            return true;
    }
    return false;
}

static bool is_forward_file(const struct settings *settings, const char *path)
{
    OWNED_FORWARD_LIST list = { .count = 0 };
    if (SETTING_GIVEN(settings, FORWARDS))
        (void)!forward_list_parse(SETTING_TEXT(settings, FORWARDS), &list, &(struct error){ "" });
    for (size_t i = 0; i < list.count; i++)
        if (file_would_replace(path, list.items[i].ca_file))
            return true;
    return false;
}

/* Neither another token nor a key is ever written over. */
static bool check_path(const struct app *app, const struct token_file_list *list, size_t index,
                       struct error *error)
{
    const struct settings *settings = app->settings;
    const char *path = list->items[index].path;
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        bool is_path =
            setting_table[id].check == expect_path || setting_table[id].check == expect_readable_file ||
            setting_table[id].check == expect_key_store || setting_table[id].check == expect_trust_file;
        if (is_path && id != SETTING_TOKEN_FILE && file_would_replace(path, settings->values[id].text))
            return fail(error, "%s is also %s, which would be overwritten; choose another path", path,
                        setting_table[id].name);
    }
    if (is_issuer_file(app->issuance.trust, path))
        return fail(
            error,
            "%s is also an issuer's file in TRUST_FILE, which would be overwritten; choose another path",
            path);
    if (is_forward_file(settings, path))
        return fail(
            error, "%s is also a ca_file in FORWARDS, which would be overwritten; choose another path", path);
    for (size_t i = 0; i < index; i++)
        if (file_is_same_entry(path, list->items[i].path))
            return fail(error, "%s is listed twice", path);
    return true;
}

static void add_files(struct app *app)
{
    struct settings *settings = app->settings;
    struct error error;
    app->files = token_files_new(&app->issuance, settings_backoff(settings));
    if (app->printed) {
        if (!token_files_add(app->files, app->printed, &app->audiences, &error))
            settings_add_error(settings, "--scope or --audience", "%s", error.text);
        return;
    }
    OWNED_TOKEN_FILE_LIST list = { .count = 0 };
    enum setting_id id = SETTING_GIVEN(settings, TOKEN_FILE) ? SETTING_TOKEN_FILE : SETTING_TOKEN_FILES;
    if (id == SETTING_TOKEN_FILE)
        list.items[list.count++] =
            (struct token_file_options){ .path = string_copy(settings->values[id].text),
                                         .mode = USUAL_FILE_MODE };
    else if (!token_file_list_parse(settings->values[id].text, &list, &error))
        return;
    for (size_t i = 0; i < list.count; i++)
        if (!check_path(app, &list, i, &error))
            settings_reject(settings, id, "%s", error.text);
    for (size_t i = 0; i < list.count; i++)
        if (!token_files_add(app->files, &list.items[i], &app->audiences, &error))
            settings_reject(settings, id, "[%zu]: %s, or widen TOKEN_SCOPES or TOKEN_AUDIENCE", i,
                            error.text);
}

/* The tokens that are asked for again and again. Beside files, forwards or a guard, the default one may be of
 * no use to anyone. */
static void add_kept_tokens(struct app *app)
{
    struct settings *settings = app->settings;
    struct refusal refusal = { 0 };
    if (app->issuance.signer->type->keep && !settings_hold_tokens(settings) && !settings_guard(settings))
        issuance_source(&app->issuance, &(struct token_request){ .ttl_s = 0 }, &app->audiences, true,
                        &refusal);
    if (settings_keep_files(settings) &&
        settings_are_sound(settings, SETTING_TOKEN_ISSUER, SETTING_TOKEN_FILES))
        add_files(app);
    if (settings_are_sound(settings, SETTING_TOKEN_ISSUER, SETTING_TOKEN_PROFILE))
        app_traffic_add_forwards(&app->traffic, &app->audiences);
}

/* Each part whose own settings are sound is built, so that one run reports the errors in every file. */
void app_add_all(struct app *app)
{
    struct settings *settings = app->settings;
    settings_validate(settings);
    environment_review(settings);
    if (settings_are_sound(settings, SETTING_TLS_CERT_FILE, SETTING_TLS_CLIENT_CA_FILE))
        check_listener_tls(app);
    app_add_metadata(app);
    app_add_trust(app);
    app_add_access_policies(app, NULL);
    fill_in_audience(app);
    app_signer_build(&app->signer);
    add_ca(app);
    add_ca_bundle(app);
    if (SETTING_GIVEN(settings, WAIT_FOR) && !settings->values[SETTING_WAIT_FOR].rejected)
        app->wait_for =
            wait_for_new(&app->loop, SETTING_TEXT(settings, WAIT_FOR), settings_backoff(settings));
    if (app->issuance.signer)
        add_kept_tokens(app);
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
    struct subscriber subscriber = { .on_change = stop_when_all_tried, .arg = &app->loop };
    loop_subscribe(&app->loop, &subscriber);
    event_base_dispatch(app->loop.base);
    loop_unsubscribe(&subscriber);
}

void app_log_warnings(const struct app *app)
{
    const struct settings *settings = app->settings;
    for (size_t i = 0; i < settings->warnings.count; i++)
        LOG(LOG_LEVEL_WARN, "doubtful setting", LOG_STRING("warning", settings->warnings.items[i]));
    if (settings->dev && settings->errors.count == 0)
        log_write(LOG_LEVEL_WARN, "--dev is on: not for production", NULL);
}

void app_close(struct app *app)
{
    struct issuance *issuance = &app->issuance;
    issuance->closed = true;
    token_files_stop(app->files);
    forwards_stop(app->traffic.forwards);
    guard_free(app->traffic.guard);
    app->traffic.guard = NULL;
    app_probes_free(app->traffic.app_probes);
    app->traffic.app_probes = NULL;
    wait_for_free(app->wait_for);
    app->wait_for = NULL;
    signer_free(issuance->signer);
    issuance->signer = NULL;
    ca_bundle_free(app->ca_bundle);
    app->ca_bundle = NULL;
    if (issuance->ca) /* it is freed last, since the secure listener needs it */
        dependency_stop(ca_dependency(issuance->ca));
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
    app_signer_log_out(&app->signer, deadline);
}

void app_end(struct app *app)
{
    app_close(app);
    token_files_free(app->files);
    app->files = NULL;
    forwards_free(app->traffic.forwards);
    app->traffic.forwards = NULL;
    listener_certificate_free(app->certificate);
    app->certificate = NULL;
    ca_free(app->issuance.ca);
    app->issuance.ca = NULL;
    strings_free(&app->secure_names);
    app_signer_free(&app->signer);
    grant_free(&app->issuance.defaults.anonymous_grant);
    strings_free(&app->audiences);
    loop_destroy(&app->loop);
}
