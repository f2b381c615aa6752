/* Loads the trust file, at the start and whenever it changes. */
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "cli/app.h"
#include "config/validate.h"

/* A file that has outgrown its limit is still read for what it takes away. */
enum { REJECTED_MAX_SIZE = 2 * FILE_MAX_SIZE };

static struct trust_file_options options_of(const struct app *app, const struct cluster_options *cluster)
{
    const struct settings *settings = app->settings;
    return (struct trust_file_options){ .roles = settings_signer(settings)->takes_role,
                                        .own_issuer = SETTING_TEXT(settings, TOKEN_ISSUER),
                                        .longest_ttl_s = SETTING_NUMBER(settings, KEY_ROTATION) / 1000,
                                        .cluster = cluster,
                                        .cluster_names = &app->issuance.trust->cluster_names };
}

static void announce_policy(struct app *app)
{
    if (app->issuance.trust->policy->revocation_count > 0 && app->issuance.signer)
        app->issuance.signer->dependency->generation++; /* a token file may hold a revoked token */
    loop_announce_change(&app->loop);                   /* an awaited issuer may be gone */
}

static void amend_policy(struct app *app, struct trust_policy *policy)
{
    struct error error;
    if (trust_amend(app->issuance.trust, policy, &error))
        announce_policy(app);
    else
        LOG(LOG_LEVEL_ERROR, "the cluster's new name is not in force", LOG_STRING("error", error.text));
}

/* A new name takes effect from the last good file, since the present one may be rejected. */
static bool follow_cluster(struct app *app, struct error *error)
{
    struct trust *trust = app->issuance.trust;
    struct cluster_options cluster = app_cluster(app->settings);
    OWNED_CLUSTER located = { 0 };
    OWNED_STRING name = cluster_locate(&cluster, &located, error) ? cluster_issuer(&located, error) : NULL;
    if (name && trust_note_cluster_name(trust, name, clock_unix_seconds()) && trust->policy) {
        struct trust_file_options options = options_of(app, &cluster);
        amend_policy(app, trust_record_policy(&app->trust_record, &options));
    }
    return name != NULL;
}

static void poll_cluster(void *arg)
{
    struct app *app = arg;
    struct error unused; /* the name in hand stays */
    if (app->issuance.trust->policy && app->issuance.trust->policy->cluster)
        follow_cluster(app, &unused);
}

/* NULL if the report says why. */
static struct trust_policy *read_policy(struct app *app, struct text *text, struct trust_report *report)
{
    const char *path = SETTING_TEXT(app->settings, TRUST_FILE);
    struct error error;
    if (!file_read(path, FILE_MAX_SIZE, text, &error)) {
        strings_add(&report->errors, error.text);
        report->may_pass = true;
        (void)!file_read(path, REJECTED_MAX_SIZE, text, &error);
        return NULL;
    }
    struct cluster_options cluster = app_cluster(app->settings);
    struct trust_file_options options = options_of(app, &cluster);
    options.cluster_error = follow_cluster(app, &error) ? NULL : error.text;
    struct trust_policy *policy = trust_file_parse(text, &options, report);
    strings_add_all(&report->warnings, &report->overruled); /* a test never blocks an emergency */
    strings_add_all(&report->errors, &report->failures);
    return policy;
}

/* Takes `policy`, which may be NULL; and `text` too, if it succeeds. */
static bool apply_policy(struct app *app, struct trust_policy *policy, struct text *text,
                         struct trust_report *report)
{
    struct error error;
    bool applied = policy && trust_apply(app->issuance.trust, policy, &error);
    if (applied) {
        trust_record_free(&app->trust_record);
        app->trust_record = (struct trust_record){ .file = *text };
        *text = (struct text){ 0 };
    } else if (policy) {
        strings_add(&report->errors, error.text);
        report->may_pass = true; /* a CA file may yet arrive */
    }
    return applied;
}

/* A rejected file grants nothing and lifts nothing, but it may take access away. */
static void apply_restrictions(struct app *app, const struct text *text, struct text *notice)
{
    struct trust *trust = app->issuance.trust;
    struct trust_record *record = &app->trust_record;
    struct cluster_options cluster = app_cluster(app->settings);
    struct trust_file_options options = options_of(app, &cluster);

    OWNED_STRINGS urls = { 0 };
    if (trust_file_list_issuers(text, &options, &urls))
        trust_cut_off_others(trust, &urls);
    size_t before = record->salvaged_count;
    struct trust_policy *stricter = trust_salvage(record, trust->policy, text, &options, notice);
    if (!stricter)
        return;
    amend_policy(app, stricter);
    LOG(LOG_LEVEL_WARN, "trust file rejected, but its new deny and revoked entries took effect",
        LOG_STRING("file", SETTING_TEXT(app->settings, TRUST_FILE)),
        LOG_NUMBER("entries", record->salvaged_count - before));
}

static bool reload(void *arg, struct error *error)
{
    struct app *app = arg;
    OWNED_TEXT text = { 0 };
    OWNED_TRUST_REPORT report = { 0 };
    struct trust_policy *policy = read_policy(app, &text, &report);
    if (!apply_policy(app, policy, &text, &report)) {
        if (!report.may_pass)
            watch_await_change(app->trust_watch);
        OWNED_TEXT message = { 0 };
        if (app->issuance.trust->policy)
            apply_restrictions(app, &text, &message);
        text_add(&message, message.length > 0 ? " | " : "");
        strings_join(&report.errors, " | ", &message);
        return fail(error, "%s", message.data);
    }
    for (size_t i = 0; i < report.warnings.count; i++) {
        error_set(error, "TRUST_FILE: %s", report.warnings.items[i]);
        LOG(LOG_LEVEL_WARN, "doubtful setting", LOG_STRING("warning", error->text));
    }
    announce_policy(app);
    return true;
}

void app_add_trust(struct app *app)
{
    struct settings *settings = app->settings;
    if (!SETTING_GIVEN(settings, TRUST_FILE) || settings->values[SETTING_TRUST_FILE].invalid)
        return;
    struct backoff slow = { SETTING_NUMBER(settings, ISSUER_RETRY_INITIAL),
                            SETTING_NUMBER(settings, ISSUER_RETRY_MAX) };
    app->issuance.trust = trust_new(&app->loop, app_backoff(settings), slow);
    app->trust_watch = watch_new(app->loop.watcher, SETTING_TEXT(settings, TRUST_FILE), reload, app);
    periodic_start(&app->loop.ticker, &app->issuance.trust->cluster_poll, 2, poll_cluster, app);
    OWNED_TEXT text = { 0 };
    OWNED_TRUST_REPORT report = { 0 };
    apply_policy(app, read_policy(app, &text, &report), &text, &report);
    for (size_t i = 0; i < report.errors.count; i++)
        settings_add_error(settings, "TRUST_FILE", "%s", report.errors.items[i]);
    for (size_t i = 0; i < report.warnings.count; i++)
        settings_add_warning(settings, "TRUST_FILE", "%s", report.warnings.items[i]);
}
