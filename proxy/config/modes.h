/* What the settings mean together. */
#pragma once

#include "config/settings.h"
#include "kube/cluster.h"
#include "sign/signer.h"

const struct signer_type *settings_signer(const struct settings *settings);
struct backoff settings_backoff(const struct settings *settings);
struct cluster_options settings_cluster(const struct settings *settings);

bool settings_use_vault(const struct settings *settings);
bool settings_listen(const struct settings *settings);          /* for requests for tokens */
bool settings_listen_securely(const struct settings *settings); /* for those, on SECURE_ADDR */
bool settings_keep_files(const struct settings *settings);      /* or print a token */
bool settings_guard(const struct settings *settings);
bool settings_forward(const struct settings *settings);
bool settings_hold_tokens(const struct settings *settings); /* for files or forwards */

/* With --once, or for the token command: nothing listens, and the process ends with its work. */
bool settings_one_shot(const struct settings *settings);

/* Whether a caller who shows no token gets one. */
bool settings_admit_anonymous(const struct settings *settings);

/* The setting that is in force, of two that say the same. */
enum setting_id settings_oauth_url(const struct settings *settings);
enum setting_id settings_vault_address(const struct settings *settings);
enum setting_id settings_vault_proxy(const struct settings *settings);

bool settings_listen_on_loopback(const struct settings *settings);

/* Beside a trust file that is no error yet, since the file may have services. */
bool settings_lack_audience(const struct settings *settings);
#define AUDIENCE_IS_MISSING                                                                 \
    "it is missing; name the services that tokens are for, or set SERVICE_METADATA_URL or " \
    "SERVICE_METADATA_FILE, or try --dev"
