#include "config/environment.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "config/modes.h"
#include "http_client/http_proxy.h"
#include "vault/http.h"

/* With the settings' table, this is the whole list of Vault's api/client.go. */
static const struct {
    const char *name; /* after VAULT_ or BAO_ */
    const char *instead;
} unsupported[] = {
    { "CLIENT_TIMEOUT", "each call to Vault has 5 s" },
    { "MAX_RETRIES", "RETRY_INITIAL and RETRY_MAX pace the retries" },
    { "MFA", "no MFA credentials are sent" },
    { "RATE_LIMIT", "RATE_LIMIT limits each caller instead" },
    { "SRV_LOOKUP", "no SRV record is looked up, so give the host and port in VAULT_ADDR" },
    { "WRAP_TTL", "replies are not wrapped" },
};

/* NULL if it is unset or blank. */
static const char *value_of(const char *name)
{
    const char *value = getenv(name);
    value = value ? value + strspn(value, " \t\r\n") : "";
    return *value ? value : NULL;
}

static void review_vault(struct settings *settings)
{
    static const char *const prefixes[] = { "VAULT_", "BAO_" };
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        for (size_t j = 0; j < COUNT_OF(prefixes); j++) {
            OWNED_STRING name = string_join(prefixes[j], unsupported[i].name);
            if (value_of(name))
                settings_add_warning(settings, name, "it is unsupported, and ignored: %s",
                                     unsupported[i].instead);
        }
    }
}

static void review_vault_headers(struct settings *settings)
{
    OWNED_STRINGS lines = { 0 };
    OWNED_STRINGS skipped = { 0 };
    struct error error;
    if (!SETTING_GIVEN(settings, VAULT_HEADERS) ||
        !vault_headers_parse(SETTING_TEXT(settings, VAULT_HEADERS), &lines, &skipped, &error))
        return;
    for (size_t i = 0; i < skipped.count; i++)
        settings_add_warning(settings, "VAULT_HEADERS",
                             "its %s is ignored, since the proxy decides that header", skipped.items[i]);
}

/* Go ignores ALL_PROXY, so whoever set it for other programs may not expect it to see the Vault token. */
static void review_vault_route(struct settings *settings)
{
    const char *address = settings->values[settings_vault_address(settings)].text;
    OWNED_URL url = { 0 };
    struct error error;
    if (!address || !url_parse(address, &url, &error) || url.https)
        return;
    enum setting_id forced = settings_vault_proxy(settings);
    struct http_proxies proxies = { 0 };
    http_proxies_read(&proxies, setting_table[forced].name, settings->values[forced].text);
    const struct http_proxy *proxy = http_proxy_for(&proxies, &url, NULL);
    if (proxy && strcasecmp(proxy->variable, "ALL_PROXY") == 0)
        settings_add_warning(settings, proxy->variable,
                             "calls to Vault go through it over plain http, so it sees the Vault token; list "
                             "Vault's host in NO_PROXY, or use https");
    http_proxies_free(&proxies);
}

static void review_no_proxy(struct settings *settings, const char *name)
{
    const char *at = value_of(name);
    while (at && *at && isascii(*at))
        at++;
    if (at && *at)
        settings_add_warning(settings, name,
                             "an entry is not ASCII, and matches only a URL that spells it alike; look for a "
                             "pasted space or quote, and list an international name as xn-- too");
}

static void review_quotes(struct settings *settings)
{
    static const char *const names[] = { "HTTP_PROXY",    "http_proxy",  "HTTPS_PROXY", "https_proxy",
                                         "ALL_PROXY",     "all_proxy",   "NO_PROXY",    "no_proxy",
                                         "SSL_CERT_FILE", "SSL_CERT_DIR" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = value_of(names[i]);
        if (value && is_quoted(value))
            settings_add_warning(settings, names[i], "the value " IN_QUOTES);
    }
}

static void review_twins(struct settings *settings, const char *upper, const char *lower)
{
    if (value_of(upper) && value_of(lower) && !same_string(value_of(upper), value_of(lower)))
        settings_add_warning(settings, lower, "it is ignored, since %s is set to another value", upper);
}

static void review_paths(struct settings *settings, const char *name, const char *separators)
{
    const char *value = value_of(name);
    OWNED_STRINGS paths = { 0 };
    strings_add_split(&paths, value && !is_quoted(value) ? value : "", separators);
    for (size_t i = 0; i < paths.count; i++)
        if (access(paths.items[i], R_OK) != 0)
            settings_add_warning(settings, name, "a path in it cannot be read, and adds no CA: %s",
                                 strerror(errno));
}

void environment_review(struct settings *settings)
{
    if (settings_use_vault(settings)) {
        review_vault(settings);
        review_vault_headers(settings);
        review_vault_route(settings);
    }
    review_no_proxy(settings, "NO_PROXY");
    review_no_proxy(settings, "no_proxy");
    review_quotes(settings);
    review_twins(settings, "HTTP_PROXY", "http_proxy");
    review_twins(settings, "HTTPS_PROXY", "https_proxy");
    review_paths(settings, "SSL_CERT_FILE", "\r\n");
    review_paths(settings, "SSL_CERT_DIR", ":\r\n");
}
