#include "config/modes.h"

#include <strings.h>

#include "net/address.h"
#include "sign/key_signer.h"
#include "sign/managed_signer.h"
#include "sign/oauth_signer.h"
#include "sign/plugin_signer.h"
#include "sign/transit_signer.h"

enum setting_id settings_oauth_url(const struct settings *settings)
{
    return SETTING_GIVEN(settings, ISSUER_URL) ? SETTING_ISSUER_URL : SETTING_OAUTH_TOKEN_URL;
}

const struct signer_type *settings_signer(const struct settings *settings)
{
    if (SETTING_GIVEN(settings, KEY_STORE))
        return &managed_signer_type;
    if (settings->values[settings_oauth_url(settings)].given)
        return &oauth_signer_type;
    if (SETTING_GIVEN(settings, SIGN_PATH))
        return &plugin_signer_type;
    return SETTING_GIVEN(settings, TRANSIT_KEY) ? &transit_signer_type : &key_signer_type;
}

struct backoff settings_backoff(const struct settings *settings)
{
    return (struct backoff){ SETTING_NUMBER(settings, RETRY_INITIAL), SETTING_NUMBER(settings, RETRY_MAX) };
}

struct cluster_options settings_cluster(const struct settings *settings)
{
    return (struct cluster_options){ SETTING_TEXT(settings, KUBERNETES_SERVICE_HOST),
                                     SETTING_TEXT(settings, KUBERNETES_SERVICE_PORT),
                                     SETTING_TEXT(settings, KUBERNETES_CREDENTIALS_DIR) };
}

bool settings_use_vault(const struct settings *settings)
{
    return settings_signer(settings) == &plugin_signer_type ||
           settings_signer(settings) == &transit_signer_type;
}

bool settings_one_shot(const struct settings *settings)
{
    return settings->once || settings->one_token;
}

bool settings_listen(const struct settings *settings)
{
    return !settings_one_shot(settings) && strcasecmp(SETTING_TEXT(settings, LISTEN_ADDR), "none") != 0;
}

bool settings_listen_securely(const struct settings *settings)
{
    return !settings_one_shot(settings) && SETTING_GIVEN(settings, SECURE_ADDR);
}

bool settings_guard(const struct settings *settings)
{
    return !settings_one_shot(settings) && SETTING_GIVEN(settings, GUARD_SERVICE);
}

bool settings_forward(const struct settings *settings)
{
    return !settings_one_shot(settings) && SETTING_GIVEN(settings, FORWARDS);
}

bool settings_keep_files(const struct settings *settings)
{
    return settings->one_token || SETTING_GIVEN(settings, TOKEN_FILE) || SETTING_GIVEN(settings, TOKEN_FILES);
}

bool settings_hold_tokens(const struct settings *settings)
{
    return settings_keep_files(settings) || settings_forward(settings);
}

/* By the bound address, never the peer's: a service mesh makes remote callers look local. */
bool settings_listen_on_loopback(const struct settings *settings)
{
    struct address address;
    struct error error;
    return address_parse(SETTING_TEXT(settings, LISTEN_ADDR), &address, &error) &&
           address_is_loopback(&address);
}

bool settings_admit_anonymous(const struct settings *settings)
{
    if (SETTING_GIVEN(settings, ALLOW_ANONYMOUS))
        return SETTING_NUMBER(settings, ALLOW_ANONYMOUS);
    if (SETTING_GIVEN(settings, TRUST_FILE))
        return false;
    return settings_listen_on_loopback(settings) || SETTING_GIVEN(settings, TLS_CLIENT_CA_FILE);
}

bool settings_lack_audience(const struct settings *settings)
{
    return !settings->dev && !settings_signer(settings)->takes_request && !settings_guard(settings) &&
           !SETTING_GIVEN(settings, SERVICE_METADATA_URL) &&
           !SETTING_GIVEN(settings, SERVICE_METADATA_FILE) && !SETTING_GIVEN(settings, TOKEN_AUDIENCE);
}

enum setting_id settings_vault_address(const struct settings *settings)
{
    bool flag_wins = settings->values[SETTING_VAULT_ADDR].from_flag &&
                     !settings->values[SETTING_VAULT_AGENT_ADDR].from_flag;
    return SETTING_GIVEN(settings, VAULT_AGENT_ADDR) && !flag_wins ? SETTING_VAULT_AGENT_ADDR
                                                                   : SETTING_VAULT_ADDR;
}

enum setting_id settings_vault_proxy(const struct settings *settings)
{
    return SETTING_GIVEN(settings, VAULT_PROXY_ADDR) ? SETTING_VAULT_PROXY_ADDR : SETTING_VAULT_HTTP_PROXY;
}
