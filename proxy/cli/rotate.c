#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/app.h"
#include "cli/command.h"
#include "keys/certificates.h"
#include "keys/revoke_ca.h"
#include "keys/revoke_keys.h"

static bool carry_out(struct app *app, struct revocation *revocation)
{
    revocation_start(revocation, &app->loop);
    app_try_once(app);
    return revocation->dependency->machine.resolved;
}

static bool revoke_keys(struct app *app, struct key_revocation *keys)
{
    const struct key_ring *ring = &keys->written;
    if (!carry_out(app, &keys->revocation)) {
        (void)fprintf(stderr, "%s, so run this again: %s\n",
                      ring->generation > 0 ? "the new keys were stored, but not confirmed"
                                           : "the keys may not have been replaced",
                      dependency_cause(keys->revocation.dependency));
        if (SETTING_GIVEN(app->settings, CA_STORE))
            (void)fputs("The CA is unchanged, since the keys come first.\n", stderr);
        return false;
    }
    printf("Every key is replaced; the key %s in %s signs until %s.\n", ring->current.jwk.kid,
           keys->revocation.store->name, timestamp_format(ring->signs_until).text);
    if (ring->generation == 1) /* a typo in KEY_STORE would look like success */
        puts("That store was EMPTY: check that it is the one that the replicas use.");
    puts("The replicas have had time to follow. A service that verifies tokens by itself must fetch the "
         "key set again.");
    if (SETTING_GIVEN(app->settings, KEY_IMPORT_FILE))
        puts("Remove KEY_IMPORT_FILE now: its keys would return if the store were ever made anew.");
    (void)fflush(stdout);
    return true;
}

static bool revoke_ca(struct app *app, struct ca_revocation *ca)
{
    const struct ca_keys *keys = &ca->written.keys;
    if (!carry_out(app, &ca->revocation)) {
        (void)fprintf(stderr, "%s, so run this again: %s\n",
                      keys->certificate ? "the new CA was stored, but not confirmed"
                                        : "the CA may not have been replaced",
                      dependency_cause(ca->revocation.dependency));
        return false;
    }
    printf("The CA is replaced; the one in %s has the SHA-256 fingerprint %s.\n", ca->revocation.store->name,
           certificate_fingerprint(keys->certificate).text);
    if (ca->resumed)
        printf("An unfinished run made it at %s. If it may have leaked since, run this again.\n",
               timestamp_format(ca->written.created_at).text);
    if (sk_X509_num(keys->links) == CA_MAX_LINKS)
        printf("Only pods that trust this CA or one of the %d before it can connect.\n", CA_MAX_LINKS);
    puts(
        "Running pods go on working, but still trust the old CA. Give the new /ca.pem to whatever has a copy "
        "of the old one, and restart the injected pods, at your own pace.");
    return true;
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    bool has_keys = SETTING_GIVEN(settings, KEY_STORE);
    bool has_ca = SETTING_GIVEN(settings, CA_STORE);
    if (!settings_take_switch(settings, arguments, "--revoke"))
        settings_add_error(
            settings, "--revoke",
            "it is missing; keys rotate by themselves, and this command is for a leak: it makes "
            "every token in use invalid");
    if (!has_keys && !has_ca)
        settings_add_error(settings, "KEY_STORE",
                           "it is missing; only managed keys, and the CA in CA_STORE, can be rotated here");
    else if (has_keys && !key_store_secret(SETTING_TEXT(settings, KEY_STORE)) &&
             access(SETTING_TEXT(settings, KEY_STORE), F_OK) != 0)
        settings_add_error(settings, "KEY_STORE", "%s; name the file that the replicas use", strerror(errno));
    app_begin(&app, settings);
    CLEANUP(key_revocation_free)
    struct key_revocation keys = {
        .revocation.type = &key_revocation_type,
        .makes_rsa = SETTING_NUMBER(settings, KEY_ALGORITHM) == KEYS_RS256,
        .keeps_period = !SETTING_GIVEN(settings, KEY_ROTATION),
        .keeps_algorithm = !SETTING_GIVEN(settings, KEY_ALGORITHM),
    };
    CLEANUP(ca_revocation_free) struct ca_revocation ca = { .revocation.type = &ca_revocation_type };
    struct error error;
    if (has_keys && settings->errors.count == 0 &&
        !(keys.revocation.store = open_key_store(settings, &app.loop, &error)))
        settings_add_error(settings, "KEY_STORE", "%s", error.text);
    if (has_ca && settings->errors.count == 0 &&
        !(ca.revocation.store = open_ca_store(settings, &app.loop, &error)))
        settings_add_error(settings, "CA_STORE", "%s", error.text);
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;
    /* The CA is last, so that a run that fails for the keys' sake uses up none of its links. */
    if (has_keys && !revoke_keys(&app, &keys))
        return EXIT_FAILED;
    ca.revocation.watch_ms = keys.revocation.watch_ms;
    if (has_ca && !revoke_ca(&app, &ca))
        return EXIT_FAILED;
    if (!has_keys)
        (void)fputs("No signing key was replaced, since KEY_STORE is not set.\n", stderr);
    return EXIT_CLEAN;
}

const struct command rotate_command = {
    .name = "rotate",
    .arguments = "--revoke [--SETTING VALUE]...",
    .summary = "Replace every managed key, and the CA, after a leak.",
    .help = "Keys rotate by themselves, so this is only for an emergency. Run it with the settings of\n"
            "the server. Unless they are set, the period and the algorithm stay those of the store.\n"
            "\n"
            "  --revoke   Confirm that every token in use is to become invalid.\n"
            "\n"
            "With CA_STORE it then replaces the CA. The old one signs the new, so running pods go on.\n"
            "It watches each store for up to 15 s, and revokes again if that is emptied or restored.\n"
            "It exits 0 once the new keys have outlasted the replicas' reads, 1 if they may not have,\n"
            "and 2 for a configuration error. It is safe to run again.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy rotate --revoke --key-store keys.json",
    .settings = (const enum setting_id[]){ SETTING_KEY_STORE, SETTING_KEY_ROTATION, SETTING_KEY_ALGORITHM,
                                           SETTING_CA_STORE, SETTING_COUNT },
    .run = run,
};
