#include "config/validate_services.h"

#include "base/file.h"
#include "config/forward_list.h"
#include "config/modes.h"
#include "traffic/guard.h"

static bool same_store(const char *one, const char *other)
{
    if (key_store_secret(one) || key_store_secret(other))
        return same_string(key_store_secret(one), key_store_secret(other));
    return same_string(one, other) || file_would_replace(one, other) || file_would_replace(other, one);
}

static void check_ca(struct settings *settings)
{
    settings_require(settings, SETTING_SECURE_ADDR, SETTING_CA_STORE);
    settings_require(settings, SETTING_SECURE_ADDR, SETTING_SECURE_NAMES);
    settings_require(settings, SETTING_SECURE_NAMES, SETTING_SECURE_ADDR);
    settings_exclude(settings, SETTING_SECURE_ADDR, SETTING_TLS_CLIENT_CA_FILE,
                     "it asks for no client certificate, so it would be a way around that check");
    if (SETTING_GIVEN(settings, CA_STORE) && SETTING_GIVEN(settings, KEY_STORE) &&
        same_store(SETTING_TEXT(settings, CA_STORE), SETTING_TEXT(settings, KEY_STORE)))
        settings_reject(settings, SETTING_CA_STORE, "it is also KEY_STORE; give the CA a store of its own");
    if (settings_listen_securely(settings) && !settings_listen(settings) &&
        !SETTING_GIVEN(settings, TRUST_FILE))
        settings_add_warning(
            settings, "SECURE_ADDR",
            "it admits no anonymous caller, so nobody gets a token there without TRUST_FILE");
}

static void check_injection(struct settings *settings)
{
    static const enum setting_id needed[] = { SETTING_INJECT_WEBHOOK, SETTING_INJECT_IMAGE,
                                              SETTING_INJECT_ISSUER_URL, SETTING_SECURE_ADDR,
                                              SETTING_TRUST_FILE };
    for (enum setting_id id = SETTING_INJECT_WEBHOOK; id <= SETTING_INJECT_ISSUER_URL; id++)
        for (size_t i = 0; i < COUNT_OF(needed); i++)
            if (!settings->values[needed[i]].rejected)
                settings_require(settings, id, needed[i]);
    OWNED_URL url = { 0 };
    OWNED_STRINGS names = { 0 };
    struct error reported;
    if (!SETTING_GIVEN(settings, INJECT_ISSUER_URL) || settings->values[SETTING_INJECT_ISSUER_URL].invalid ||
        !url_parse(SETTING_TEXT(settings, INJECT_ISSUER_URL), &url, &reported))
        return;
    OWNED_STRINGS host = { 0 };
    if (!url.https)
        settings_reject(settings, SETTING_INJECT_ISSUER_URL,
                        "sidecars show their identity there, so it must be the https URL of SECURE_ADDR");
    else if (SETTING_GIVEN(settings, SECURE_NAMES) &&
             read_server_names(SETTING_TEXT(settings, SECURE_NAMES), &names, &reported) &&
             read_server_names(url.host, &host, &reported) && !strings_contain(&names, host.items[0]))
        settings_reject(settings, SETTING_INJECT_ISSUER_URL,
                        "no sidecar could verify %s; add it to SECURE_NAMES", host.items[0]);
}

static void check_guard(struct settings *settings)
{
    /* Ignoring one of these would leave a service open that its team believes to be guarded. */
    for (enum setting_id id = SETTING_GUARD_ADDR; id <= SETTING_GUARD_LOG; id++)
        if (!settings->values[SETTING_GUARD_SERVICE].rejected)
            settings_require(settings, id, SETTING_GUARD_SERVICE);
    settings_require(settings, SETTING_APP_PROBES, SETTING_PROBE_ADDR);
    if (!settings_guard(settings))
        return;
    static const enum setting_id needed[] = { SETTING_GUARD_ADDR, SETTING_GUARD_UPSTREAM, SETTING_ISSUER_URL,
                                              SETTING_OAUTH_IDENTITY_FILE };
    for (size_t i = 0; i < COUNT_OF(needed); i++)
        if (!settings->values[needed[i]].rejected)
            settings_require(settings, SETTING_GUARD_SERVICE, needed[i]);
    struct address_list addresses = { .count = 0 };
    struct error error;
    if (settings_are_sound(settings, SETTING_GUARD_ADDR, SETTING_GUARD_UPSTREAM) &&
        read_addresses(SETTING_TEXT(settings, GUARD_ADDR), &addresses, &error) &&
        !guard_check_upstream(SETTING_TEXT(settings, GUARD_UPSTREAM), addresses.items, addresses.count,
                              &error))
        settings_reject(settings, SETTING_GUARD_UPSTREAM, "%s", error.text);
}

static void check_forwards(struct settings *settings)
{
    OWNED_FORWARD_LIST list = { .count = 0 };
    if (!settings_forward(settings) || settings_signer(settings)->takes_request ||
        !forward_list_parse(SETTING_TEXT(settings, FORWARDS), &list, &(struct error){ "" }))
        return;
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].service)
            settings_reject(
                settings, SETTING_FORWARDS,
                "[%zu].service: a guard accepts only its issuer's tokens; set ISSUER_URL instead of a signer",
                i);
}

void settings_validate_services(struct settings *settings)
{
    check_ca(settings);
    if (SETTING_NUMBER(settings, ACCESS_POLICIES) && !SETTING_GIVEN(settings, TRUST_FILE))
        settings_reject(settings, SETTING_TRUST_FILE,
                        "it is missing, and ACCESS_POLICIES needs one that lists the issuer in-cluster");
    check_injection(settings);
    check_guard(settings);
    check_forwards(settings);
}
