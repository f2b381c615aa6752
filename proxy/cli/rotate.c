#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/app.h"
#include "cli/command.h"
#include "keys/revocation.h"

static void print_progress(const char *line)
{
    (void)fprintf(stderr, "%s\n", line);
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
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
    CLEANUP(revocation_destroy) struct revocation revocation = { .tell_progress = print_progress };
    revocation.keeps_period = !SETTING_GIVEN(settings, KEY_ROTATION);
    revocation.keeps_algorithm = !SETTING_GIVEN(settings, KEY_ALGORITHM);
    struct error error;
    if (settings->errors.count == 0 && !open_key_store(settings, &app.loop, &revocation.stored, &error))
        settings_add_error(settings, "KEY_STORE", "%s", error.text);
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;
    revocation_start(&revocation, &app.loop);
    app_try_once(&app);
    const struct key_ring *ring = &revocation.written;
    if (!revocation.dependency->machine.resolved) {
        (void)fprintf(stderr, "%s, so run this again: %s\n",
                      ring->generation > 0 ? "the new keys were stored, but not confirmed"
                                           : "the keys may not have been replaced",
                      dependency_cause(revocation.dependency));
        return EXIT_FAILED;
    }
    printf("Every key is replaced; the key %s in %s signs until %s.\n", ring->current.jwk.kid,
           revocation.stored.store->name, timestamp_format(ring->signs_until).text);
    if (ring->generation == 1) /* a typo in KEY_STORE would look like success */
        puts("That store was EMPTY: check that it is the one that the replicas use.");
    puts("The replicas have had time to follow. A service that verifies tokens by itself must fetch the "
         "key set again.");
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
