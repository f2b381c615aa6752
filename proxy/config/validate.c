#include "config/validate.h"

#include <unistd.h>

#include "config/modes.h"
#include "config/validate_services.h"
#include "sign/key_signer.h"
#include "sign/oauth.h"
#include "sign/plugin_signer.h"

static void check_callers(struct settings *settings)
{
    enum setting_id grant = settings_signer(settings)->takes_role ? SETTING_ROLE : SETTING_TOKEN_SCOPES;
    if (SETTING_GIVEN(settings, TRUST_FILE) && settings_hold_tokens(settings) &&
        !settings->values[grant].given) {
        settings_reject(settings, grant,
                        "forwards, token files and the token command get the anonymous grant, so beside "
                        "TRUST_FILE spell that "
                        "out here");
        return;
    }
    if (settings->values[SETTING_ALLOW_ANONYMOUS].invalid || settings->values[SETTING_LISTEN_ADDR].invalid ||
        !settings_listen(settings))
        return;
    bool anonymous = settings_admit_anonymous(settings);
    if (SETTING_GIVEN(settings, TRUST_FILE)) {
        if (anonymous && !settings->values[grant].given)
            settings_reject(
                settings, grant,
                "with TRUST_FILE and ALLOW_ANONYMOUS=true any caller can drop its token, so spell out here "
                "what an anonymous caller gets");
    } else if (!anonymous && settings_signer(settings)->takes_request) {
        settings_reject(
            settings, SETTING_ALLOW_ANONYMOUS,
            SETTING_GIVEN(settings, ALLOW_ANONYMOUS)
                ? "it is false, and the oauth signer has no other callers; set LISTEN_ADDR=none"
                : "anyone who can reach LISTEN_ADDR would get a token for our identity; listen on "
                  "127.0.0.1, set LISTEN_ADDR=none or TLS_CLIENT_CA_FILE, or accept that with "
                  "ALLOW_ANONYMOUS=true");
    } else if (!anonymous && SETTING_GIVEN(settings, ALLOW_ANONYMOUS)) {
        settings_reject(settings, SETTING_ALLOW_ANONYMOUS,
                        "it is false, so nobody could get a token; set TRUST_FILE");
    } else if (!anonymous) {
        settings_reject(settings, SETTING_ALLOW_ANONYMOUS,
                        "anyone who can reach LISTEN_ADDR would get an admin token; set TRUST_FILE or "
                        "TLS_CLIENT_CA_FILE, listen on 127.0.0.1, set LISTEN_ADDR=none, or accept that with "
                        "ALLOW_ANONYMOUS=true%s",
                        settings_signer(settings) == &plugin_signer_type
                            ? ". NVCF's chart has no value for that, so run `kubectl set env deployment/NAME "
                              "ALLOW_ANONYMOUS=true`"
                            : "");
    }
}

static void check_metadata(struct settings *settings)
{
    settings_exclude(settings, SETTING_SERVICE_METADATA_FILE, SETTING_SERVICE_METADATA_URL,
                     "choose one source");
    settings_exclude(settings, SETTING_SERVICE_METADATA_CA_FILE, SETTING_SERVICE_METADATA_FILE,
                     "a file needs no CA");
    settings_exclude(settings, SETTING_TOKEN_AUDIENCE, SETTING_SERVICE_METADATA_URL, "choose one source");
    settings_exclude(settings, SETTING_TOKEN_AUDIENCE, SETTING_SERVICE_METADATA_FILE, "choose one source");
    settings_exclude(settings, SETTING_SERVICE_METADATA_CA_FILE, SETTING_TOKEN_AUDIENCE,
                     "no service list is fetched");
    settings_exclude(settings, SETTING_SERVICE_METADATA_SELECT, SETTING_TOKEN_AUDIENCE,
                     "there is no list to select from");
    if (SETTING_GIVEN(settings, TOKEN_AUDIENCE) && settings_signer(settings)->takes_role)
        settings_add_warning(
            settings, "TOKEN_AUDIENCE",
            "it shows only in the envelope, since the plugin's role decides a token's audience");
    if (settings_lack_audience(settings) && !SETTING_GIVEN(settings, TRUST_FILE))
        settings_reject(settings, SETTING_TOKEN_AUDIENCE, AUDIENCE_IS_MISSING);
}

static void check_signer(struct settings *settings)
{
    static const enum setting_id selectors[] = { SETTING_SIGNING_KEY_FILE, SETTING_TRANSIT_KEY,
                                                 SETTING_SIGN_PATH,        SETTING_OAUTH_TOKEN_URL,
                                                 SETTING_ISSUER_URL,       SETTING_KEY_STORE };
    for (size_t i = 0; i < COUNT_OF(selectors); i++)
        for (size_t j = i + 1; j < COUNT_OF(selectors); j++)
            settings_exclude(settings, selectors[i], selectors[j], "choose one signer");
    if (!settings->dev && settings_signer(settings) == &key_signer_type && !settings_guard(settings) &&
        !SETTING_GIVEN(settings, SIGNING_KEY_FILE))
        settings_reject(
            settings, SETTING_SIGNING_KEY_FILE,
            "no signer is set; set KEY_STORE for keys that rotate themselves, or this, TRANSIT_KEY, "
            "SIGN_PATH, ISSUER_URL or OAUTH_TOKEN_URL, or try --dev");
    if (!settings->dev) {
        settings_require(settings, SETTING_SIGNING_KEY_FILE, SETTING_TOKEN_ISSUER);
        settings_require(settings, SETTING_TRANSIT_KEY, SETTING_TOKEN_ISSUER);
        settings_require(settings, SETTING_KEY_STORE, SETTING_TOKEN_ISSUER);
    }
    /* Ignoring these would hand out a wider token than the operator believes. */
    static const enum setting_id claims[] = { SETTING_TOKEN_SUBJECT, SETTING_TOKEN_SCOPES, SETTING_TOKEN_TTL,
                                              SETTING_TOKEN_PROFILE };
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        settings_exclude(settings, claims[i], SETTING_SIGN_PATH,
                         "the plugin's role decides that, so choose it with ROLE");
}

static void check_managed_keys(struct settings *settings)
{
    const struct setting_value *rotation = &settings->values[SETTING_KEY_ROTATION];
    if (!SETTING_GIVEN(settings, KEY_STORE)) {
        for (enum setting_id id = SETTING_KEY_ROTATION; id <= SETTING_KEY_IMPORT_FILE; id++)
            if (settings->values[id].given)
                settings_add_warning(settings, setting_table[id].name, "it is ignored without KEY_STORE");
    } else if (!rotation->invalid && SETTING_NUMBER(settings, TOKEN_TTL) / 1000 > rotation->number / 1000) {
        settings_reject(settings, SETTING_TOKEN_TTL,
                        "%sit is longer than KEY_ROTATION (%s), so a token could outlive its key; shorten "
                        "it, or raise that",
                        SETTING_GIVEN(settings, TOKEN_TTL) ? "" : "its default is 1h, and ", rotation->text);
    }
}

static void check_oauth_url(struct settings *settings)
{
    enum setting_id url_id = settings_oauth_url(settings);
    const char *text = settings->values[url_id].text;
    OWNED_STRING before_query = must_have(strndup(text, strcspn(text, "?")));
    OWNED_URL url = { 0 };
    struct error reported;
    if (settings->values[url_id].invalid || !url_parse(text, &url, &reported))
        return;
    if (!url_is_bare(before_query))
        settings_reject(
            settings, url_id,
            "it may not have a user or a fragment; use OAUTH_CLIENT_ID and OAUTH_CLIENT_SECRET_FILE");
    else if (!url.https && !url.loopback && !SETTING_NUMBER(settings, OAUTH_ALLOW_HTTP))
        settings_reject(settings, url_id,
                        "it is plain http, which shows our identity to the network; use https, or set "
                        "OAUTH_ALLOW_HTTP=true");
}

/* RFC 6749 section 2.3: a request authenticates its client in one way only. */
static void check_client_authentication(struct settings *settings)
{
    const char *query = strchr(settings->values[settings_oauth_url(settings)].text, '?');
    const char *params = SETTING_TEXT(settings, OAUTH_PARAMS);
    OWNED_FORM in_url = { 0 };
    OWNED_FORM in_form = { 0 };
    struct error unused;
    (void)!form_parse(query ? query + 1 : "", &in_url, &unused);
    (void)!form_parse(params ? params : "", &in_form, &unused);
    bool asserts = SETTING_GIVEN(settings, OAUTH_IDENTITY_FILE) &&
                   SETTING_NUMBER(settings, OAUTH_GRANT) == OAUTH_CLIENT_CREDENTIALS &&
                   !strings_contain(&in_form.names, "client_assertion");
    const struct {
        bool used;
        const char *name;
    } ways[] = {
        { SETTING_GIVEN(settings, OAUTH_CLIENT_SECRET_FILE), "OAUTH_CLIENT_SECRET_FILE" },
        { asserts, "OAUTH_IDENTITY_FILE as a client assertion" },
        { form_value(&in_form, "client_secret") != NULL, "client_secret in OAUTH_PARAMS" },
        { form_value(&in_form, "client_assertion") != NULL, "client_assertion in OAUTH_PARAMS" },
        { form_value(&in_url, "client_secret") || form_value(&in_url, "client_assertion"),
          "the query of OAUTH_TOKEN_URL" },
    };
    const char *first = NULL;
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        if (ways[i].used && first)
            settings_reject(settings, SETTING_OAUTH_CLIENT_AUTH,
                            "the client would authenticate in two ways, by %s and by %s; remove one", first,
                            ways[i].name);
        else if (ways[i].used)
            first = ways[i].name;
    }
}

static void check_oauth(struct settings *settings)
{
    enum setting_id url_id = settings_oauth_url(settings);
    bool used = settings->values[url_id].given;
    if (SETTING_GIVEN(settings, TOKEN_CHECK_INTERVAL) && !SETTING_GIVEN(settings, ISSUER_URL))
        settings_add_warning(settings, "TOKEN_CHECK_INTERVAL", "it is ignored without ISSUER_URL");
    for (enum setting_id id = SETTING_OAUTH_TOKEN_URL + 1; id <= SETTING_OAUTH_PARAMS; id++) {
        if (used)
            settings_parse(settings, id);
        else if (settings->values[id].given) /* it may be meant for another program */
            settings_add_warning(settings, setting_table[id].name, "it is ignored without OAUTH_TOKEN_URL");
    }
    if (!used)
        return;
    check_oauth_url(settings);
    check_client_authentication(settings);
    if (!settings->values[SETTING_OAUTH_GRANT].invalid &&
        SETTING_NUMBER(settings, OAUTH_GRANT) != OAUTH_CLIENT_CREDENTIALS)
        settings_require(settings, url_id, SETTING_OAUTH_IDENTITY_FILE);
    settings_exclude(settings, SETTING_TRUST_FILE, url_id,
                     "every caller would get a token for our own identity");
    static const enum setting_id claims[] = { SETTING_TOKEN_SUBJECT, SETTING_TOKEN_TTL,
                                              SETTING_TOKEN_PROFILE };
    for (size_t i = 0; i < COUNT_OF(claims); i++)
        settings_exclude(settings, claims[i], url_id, "the OAuth server decides that");
    static const enum setting_id limits[] = { SETTING_TOKEN_SCOPES, SETTING_TOKEN_AUDIENCE };
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (settings_listen(settings) && !settings_listen_on_loopback(settings) &&
            !settings->values[limits[i]].given)
            settings_reject(
                settings, limits[i],
                "it is missing, so any caller could get all that our identity may have; set it, listen on "
                "127.0.0.1, or set LISTEN_ADDR=none");
}

static void check_files(struct settings *settings)
{
    settings_exclude(settings, SETTING_TOKEN_FILE, SETTING_TOKEN_FILES, "list every file there");
    if (settings->once && !settings_keep_files(settings))
        settings_reject(settings, SETTING_TOKEN_FILE, "it is missing, and --once needs it or TOKEN_FILES");
}

/* An agent's file at the default path counts as set: NVCF's chart relies on that. */
static void check_vault_token(struct settings *settings)
{
    if (!SETTING_GIVEN(settings, VAULT_TOKEN))
        return;
    bool has_file = SETTING_GIVEN(settings, VAULT_TOKEN_FILE) ||
                    access(SETTING_TEXT(settings, VAULT_TOKEN_FILE), F_OK) == 0;
    if (!has_file && !SETTING_GIVEN(settings, VAULT_AUTH_ROLE)) {
        settings_parse(settings, SETTING_VAULT_TOKEN);
        return;
    }
    SETTING_GIVEN(settings, VAULT_TOKEN) = false;
    settings_add_warning(settings, "VAULT_TOKEN", "it is ignored, since %s wins",
                         SETTING_GIVEN(settings, VAULT_AUTH_ROLE) ? "VAULT_AUTH_ROLE" : "VAULT_TOKEN_FILE");
}

static void check_vault_agent(struct settings *settings)
{
    if (settings_vault_address(settings) != SETTING_VAULT_AGENT_ADDR)
        return;
    settings_parse(settings, SETTING_VAULT_AGENT_ADDR);
    if (SETTING_GIVEN(settings, VAULT_ADDR) &&
        !same_string(SETTING_TEXT(settings, VAULT_ADDR), SETTING_TEXT(settings, VAULT_AGENT_ADDR)))
        settings_add_warning(settings, "VAULT_ADDR", "it is ignored, since VAULT_AGENT_ADDR wins");
}

static void check_vault(struct settings *settings)
{
    if (!settings_use_vault(settings)) {
        if (SETTING_GIVEN(settings, VAULT_AUTH_ROLE))
            settings_reject(settings, SETTING_VAULT_AUTH_ROLE,
                            "only the Vault signers log in; set TRANSIT_KEY or SIGN_PATH");
        return;
    }
    check_vault_agent(settings);
    settings_parse(settings, SETTING_VAULT_HEADERS);
    settings_parse(settings, settings_vault_proxy(settings));
    settings_parse(settings, SETTING_VAULT_DISABLE_REDIRECTS);
    check_vault_token(settings);
    settings_require(settings, SETTING_SIGN_PATH, settings_vault_address(settings));
    settings_require(settings, SETTING_TRANSIT_KEY, settings_vault_address(settings));
    settings_require(settings, SETTING_VAULT_CLIENT_CERT, SETTING_VAULT_CLIENT_KEY);
    settings_require(settings, SETTING_VAULT_CLIENT_KEY, SETTING_VAULT_CLIENT_CERT);
    settings_require(settings, SETTING_VAULT_AUTH_MOUNT, SETTING_VAULT_AUTH_ROLE);
    settings_require(settings, SETTING_VAULT_AUTH_JWT_FILE, SETTING_VAULT_AUTH_ROLE);
    settings_exclude(settings, SETTING_VAULT_TOKEN_FILE, SETTING_VAULT_AUTH_ROLE,
                     "read an agent's token, or log in");
}

/* A first delay that was left at its default simply gives way to a lower cap. */
static void check_backoff(struct settings *settings, enum setting_id initial, enum setting_id max)
{
    const struct setting_value *values = settings->values;
    if (values[initial].given && !values[initial].invalid && !values[max].invalid &&
        values[initial].number > values[max].number)
        settings_reject(settings, initial, "it is longer than %s (%s); raise that", setting_table[max].name,
                        values[max].text);
}

void settings_validate(struct settings *settings)
{
    settings_require(settings, SETTING_TLS_CERT_FILE, SETTING_TLS_KEY_FILE);
    settings_require(settings, SETTING_TLS_KEY_FILE, SETTING_TLS_CERT_FILE);
    settings_require(settings, SETTING_TLS_CLIENT_CA_FILE, SETTING_TLS_CERT_FILE);
    check_callers(settings);
    check_metadata(settings);
    check_signer(settings);
    check_managed_keys(settings);
    check_oauth(settings);
    settings_validate_services(settings);
    check_files(settings);
    check_vault(settings);
    check_backoff(settings, SETTING_RETRY_INITIAL, SETTING_RETRY_MAX);
    check_backoff(settings, SETTING_ISSUER_RETRY_INITIAL, SETTING_ISSUER_RETRY_MAX);
}
