#include "cli/app.h"
#include "config/validate.h"
#include "sources/file_source.h"

void app_add_trust(struct app *app)
{
    struct settings *settings = app->settings;
    if (!SETTING_GIVEN(settings, TRUST_FILE) || settings->values[SETTING_TRUST_FILE].invalid)
        return;
    struct backoff slow = { SETTING_NUMBER(settings, ISSUER_RETRY_INITIAL),
                            SETTING_NUMBER(settings, ISSUER_RETRY_MAX) };
    app->issuance.trust = trust_new(&app->loop, app_backoff(settings), slow);
    struct trust_file_options options = { .roles = settings_signer(settings)->takes_role,
                                          .own_issuer = SETTING_TEXT(settings, TOKEN_ISSUER),
                                          .longest_ttl_s = SETTING_NUMBER(settings, KEY_ROTATION) / 1000 };
    struct cluster_options cluster = app_cluster(settings);
    OWNED_TRUST_REPORT report = { 0 };
    file_source_start(app->issuance.trust, SETTING_TEXT(settings, TRUST_FILE), &options, &cluster, &report);
    for (size_t i = 0; i < report.errors.count; i++)
        settings_add_error(settings, "TRUST_FILE", "%s", report.errors.items[i]);
    for (size_t i = 0; i < report.warnings.count; i++)
        settings_add_warning(settings, "TRUST_FILE", "%s", report.warnings.items[i]);
}
