/* The dependencies, built from the settings. Nothing is fetched until the loop runs. */
#pragma once

#include "config/settings.h"
#include "metadata/metadata.h"
#include "sign/signer.h"
#include "trust/trust.h"

/* It starts zeroed, and must not move. Each part that cannot be built adds a mistake and stays NULL. */
struct assembly {
    struct settings *settings;
    struct supervisor supervisor;
    struct metadata *metadata;
    struct signer *signer;
    struct trust *trust;
    struct watch *trust_watch;
    struct text login_token; /* what our login to Vault leaves behind, once the signer is closed */
};

void assembly_begin(struct assembly *assembly, struct settings *settings);
void assembly_add_trust(struct assembly *assembly); /* if there is a trust file */

/* Validates the settings, then builds all three. */
void assembly_add_all(struct assembly *assembly);

/* Runs the loop until every dependency has had its one attempt. Needs `supervisor.single_attempt`. */
void assembly_try_once(struct assembly *assembly);

/* Fails whatever waits on the dependencies, and frees them; the loop lives on until assembly_end(). */
void assembly_close(struct assembly *assembly);

/* Closes them, and revokes the token of our own login, if any. Runs the loop for 2 s at most, and not past
 * `deadline` unless that leaves under half a second. */
void assembly_log_out(struct assembly *assembly, int64_t deadline);
void assembly_end(struct assembly *assembly);

struct tls_paths assembly_listener_tls(const struct settings *settings);
