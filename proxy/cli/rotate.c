#include <errno.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/app.h"
#include "cli/command.h"
#include "config/setting_parsers.h"

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { .revokes_keys = true };
    if (!settings_take_switch(settings, arguments, "--revoke"))
        settings_add_error(
            settings, "--revoke",
            "it is missing; keys rotate by themselves, and this command is for a leak: it makes "
            "every token in use invalid");
    if (!SETTING_GIVEN(settings, KEY_STORE))
        settings_add_error(settings, "KEY_STORE", "it is missing; only managed keys can be rotated here");
    else if (!key_store_secret(SETTING_TEXT(settings, KEY_STORE)) &&
             access(SETTING_TEXT(settings, KEY_STORE), F_OK) != 0)
        settings_add_error(settings, "KEY_STORE", "%s; name the file that the replicas use", strerror(errno));
    app_begin(&app, settings);
    app.loop.single_attempt = true;
    if (settings->errors.count == 0)
        app_add_signer(&app);
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;
    app_try_once(&app);
    const struct signer *signer = app.issuance.signer;
    if (!signer->dependency->machine.resolved) {
        (void)fprintf(stderr, "%s, so run this again: %s\n",
                      signer->keys.count > 0 ? "the new keys were stored, but not confirmed"
                                             : "the keys may not have been replaced",
                      dependency_cause(signer->dependency));
        return EXIT_FAILED;
    }
    OWNED_TEXT done = { 0 };
    signer->type->describe(signer, &done);
    printf("Every key is replaced%s.\n"
           "The replicas have had time to follow. A service that verifies tokens by itself must fetch the "
           "key set again.\n",
           done.data);
    if (SETTING_GIVEN(settings, KEY_IMPORT_FILE))
        puts("Remove KEY_IMPORT_FILE now: its keys would return if the store were ever made anew.");
    return EXIT_CLEAN;
}

const struct command rotate_command = {
    .name = "rotate",
    .arguments = "--revoke [--SETTING VALUE]...",
    .summary = "Replace every managed key at once, after a leak.",
    .help = "Keys rotate by themselves, so this is only for an emergency. Run it with the settings of\n"
            "the server. Unless they are set, the period and the algorithm stay those of the store.\n"
            "\n"
            "  --revoke   Confirm that every token in use is to become invalid.\n"
            "\n"
            "It watches the store for up to 15 s, and revokes again if that is emptied or restored.\n"
            "It exits 0 once the new keys have outlasted the replicas' reads, 1 if they may not have,\n"
            "and 2 for a configuration error. It is safe to run again.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy rotate --revoke --key-store keys.json",
    .settings = (const enum setting_id[]){ SETTING_KEY_STORE, SETTING_KEY_ROTATION, SETTING_KEY_ALGORITHM,
                                           SETTING_COUNT },
    .run = run,
};
