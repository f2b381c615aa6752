/* The parts, built from the settings. Nothing is fetched until the loop runs. */
#pragma once

#include "cli/app_signer.h"
#include "cli/app_traffic.h"
#include "files/token_files.h"
#include "http_client/wait_for.h"
#include "traffic/listener_certificate.h"

/* It starts zeroed, and must not move. Each part that cannot be built adds an error and stays NULL. */
struct app {
    struct settings *settings;
    struct loop loop;
    struct issuance issuance;
    struct wait_for *wait_for;
    struct token_files *files;
    struct token_file_options *printed; /* set by the token command, instead of the files */
    struct app_signer signer;
    struct app_traffic traffic;
    struct strings secure_names;
    struct listener_certificate *certificate; /* of SECURE_ADDR */
    struct ca_bundle *ca_bundle;              /* of INJECT_WEBHOOK */
    struct strings audiences;                 /* the service's, if the settings give them */
};

void app_begin(struct app *app, struct settings *settings);
void app_add_trust(struct app *app);    /* if there is a trust file */
void app_add_metadata(struct app *app); /* if there is a source, and its settings are sound */

/* After the trust file, if ACCESS_POLICIES is on. `only` is NULL, or the one service that will be asked
 * about. */
void app_add_access_policies(struct app *app, const char *only);

/* Validates the settings, then builds every part that they ask for but the guard, which comes with its
 * listeners. */
void app_add_all(struct app *app);

void app_log_warnings(const struct app *app);

/* Runs the loop until every dependency is resolved or has failed, which `loop.single_attempt` makes quick. */
void app_try_once(struct app *app);

/* Fails whatever waits on the dependencies, and frees them; the loop lives on until app_end(). */
void app_close(struct app *app);

/* Closes them, and revokes the token of our own login, if any. Runs the loop for 2 s at most, and not past
 * `deadline` unless that leaves under half a second. */
void app_log_out(struct app *app, int64_t deadline);
void app_end(struct app *app); /* once the listeners are gone */

struct tls_paths app_listener_tls(const struct settings *settings);
