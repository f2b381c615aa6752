#include "config/settings.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "config/app_probe_list.h"
#include "config/forward_list.h"
#include "config/token_file_list.h"
#include "http_client/wait_for.h"
#include "sign/oauth.h"

#define VAULT_PREFIX "VAULT_"

static const char *const log_formats[] = { [LOG_FORMAT_JSON] = "json", [LOG_FORMAT_TEXT] = "text", NULL };
static const char *const profiles[] = { [PROFILE_JWT] = "jwt", [PROFILE_RFC9068] = "rfc9068", NULL };
static const char *const client_auths[] = { [OAUTH_BASIC] = "basic", [OAUTH_POST] = "post", NULL };
static const char *const guard_logs[] = {
    [LOG_FIRST_ADMISSION] = "first", [LOG_EVERY_REQUEST] = "all", NULL
};
static const char *const key_algorithms[] = { [KEYS_ES256] = "ES256", [KEYS_RS256] = "RS256", NULL };

const struct setting setting_table[SETTING_COUNT] = {
#define ROW(id, fallback, how, words) { #id, fallback, how, .help = (words) },
#define ROW_IF_USED(id, fallback, how, words) { #id, fallback, how, .help = (words), .only_if_used = true },
#include "config/setting_rows.h"
};

char *setting_flag(const struct setting *setting)
{
    char *flag = string_format("--%s", setting->name);
    for (char *at = flag; *at; at++)
        *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    return flag;
}

static enum setting_id find_flag(const char *argument)
{
    enum setting_id id = 0;
    for (; id < SETTING_COUNT; id++) {
        OWNED_STRING flag = setting_flag(&setting_table[id]);
        if (starts_with(argument, flag) && strcspn(argument, "=") == strlen(flag))
            break;
    }
    return id;
}

void settings_add_line(struct strings *lines, const char *name, const char *format, ...)
{
    struct error line;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&line, format, arguments);
    va_end(arguments);
    error_set(&line, "%s: %s", name, line.text);
    strings_add(lines, line.text);
}

void settings_require(struct settings *settings, enum setting_id id, enum setting_id needed)
{
    if (settings->values[id].given && !settings->values[needed].given)
        settings_reject(settings, needed, "it is missing, and %s needs it", setting_table[id].name);
}

void settings_exclude(struct settings *settings, enum setting_id id, enum setting_id other, const char *why)
{
    if (settings->values[id].given && settings->values[other].given)
        settings_reject(settings, id, "it cannot be set with %s: %s", setting_table[other].name, why);
}

bool settings_are_sound(const struct settings *settings, enum setting_id first, enum setting_id last)
{
    for (enum setting_id id = first; id <= last; id++)
        if (settings->values[id].rejected)
            return false;
    return true;
}

static char *twin_of(const char *name)
{
    return string_join("BAO_", name + strlen(VAULT_PREFIX));
}

static bool parse_as(const struct setting *setting, const char *text, int64_t *number, struct error *error)
{
    return setting->check   ? setting->check(text, error)
           : setting->parse ? setting->parse(text, number, error)
                            : parse_either(text, setting->either, number, error);
}

void settings_parse(struct settings *settings, enum setting_id id)
{
    const struct setting *setting = &setting_table[id];
    struct setting_value *value = &settings->values[id];
    if (!value->text)
        return;
    struct error error;
    value->invalid = !parse_as(setting, value->text, &value->number, &error);
    bool quoted = is_quoted(value->text);
    if (!value->invalid && !quoted)
        return;
    if (quoted)
        error_set(&error, "the value " IN_QUOTES "%s", value->invalid ? "" : ", unless they are part of it");
    if (value->from_twin) {
        OWNED_STRING twin = twin_of(setting->name);
        error_set(&error, "%s (it is set as %s)", error.text, twin);
    }
    if (value->invalid)
        settings_reject(settings, id, "%s", error.text);
    else
        settings_add_warning(settings, setting->name, "%s", error.text);
}

/* Blank means not given, so `--trust-file "$UNSET"` cannot erase what the environment says. */
static void take(struct setting_value *value, const char *typed, bool from_flag)
{
    OWNED_TEXT text = { 0 };
    text_add(&text, typed ? typed : "");
    text_drop_byte_order_mark(&text);
    text_trim(&text);
    if (text.length == 0)
        return;
    memory_free(value->text);
    *value = (struct setting_value){ .text = string_copy(text.data), .given = true, .from_flag = from_flag };
}

/* Any pod can have these parsed, so none may have a check that opens a file. */
static bool suits_injected_sidecar(enum setting_id id)
{
    static const enum setting_id suitable[] = {
        SETTING_MAX_CONNECTIONS,  SETTING_TOKEN_AUDIENCE,
        SETTING_TOKEN_SCOPES,     SETTING_GUARD_HOST,
        SETTING_GUARD_LOG,        SETTING_APP_PROBES,
        SETTING_FORWARDS,         SETTING_TOKEN_CHECK_INTERVAL,
        SETTING_OAUTH_GRANT,      SETTING_OAUTH_CLIENT_ID,
        SETTING_OAUTH_PARAMS,     SETTING_WAIT_FOR,
        SETTING_RETRY_INITIAL,    SETTING_RETRY_MAX,
        SETTING_RETRY_STATUSES,   SETTING_ISSUER_RETRY_INITIAL,
        SETTING_ISSUER_RETRY_MAX, SETTING_SIGNER_GRACE,
        SETTING_STARTUP_TIMEOUT,  SETTING_SHUTDOWN_DELAY,
        SETTING_SHUTDOWN_TIMEOUT, SETTING_LOG_LEVEL,
        SETTING_LOG_FORMAT,       SETTING_DEBUG,
    };
    for (size_t i = 0; i < COUNT_OF(suitable); i++)
        if (id == suitable[i])
            return true;
    return false;
}

bool setting_check_variable(const char *name, const char *value, struct error *error)
{
    static const char *const of_libraries[] = { "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY" };
    for (size_t i = 0; i < COUNT_OF(of_libraries); i++)
        if (same_string(name, of_libraries[i]))
            return true;
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const struct setting *setting = &setting_table[id];
        if (!same_string(name, setting->name))
            continue;
        if (!suits_injected_sidecar(id))
            return fail(
                error,
                "an injected sidecar cannot use that setting, since it only asks the issuer for tokens "
                "and mounts none of the pod's files; remove the annotation");
        struct setting_value taken = { 0 };
        take(&taken, value, false);
        OWNED_STRING text = taken.text;
        return !text || parse_as(setting, text, &taken.number, error);
    }
    return fail(error, "there is no such setting; `token-issuer-proxy --help` lists them, in upper case");
}

static void read_environment(struct settings *settings)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        const char *name = setting_table[id].name;
        if (starts_with(name, VAULT_PREFIX)) {
            OWNED_STRING twin = twin_of(name);
            take(&settings->values[id], getenv(twin), false);
            settings->values[id].from_twin = settings->values[id].given;
        }
        if (!settings->values[id].given)
            take(&settings->values[id], getenv(name), false);
    }
}

/* Returns how many arguments it took. */
static size_t read_flag(struct settings *settings, enum setting_id id, char *const *arguments)
{
    const char *equals = strchr(arguments[0], '=');
    if (equals) {
        take(&settings->values[id], equals + 1, true);
    } else if (arguments[1] && !(starts_with(arguments[1], "--") && arguments[1][2] != '-')) {
        take(&settings->values[id], arguments[1], true);
        return 2;
    } else if (setting_table[id].parse == parse_boolean || setting_table[id].parse == parse_debug) {
        take(&settings->values[id], "true", true);
    } else {
        settings_reject(settings, id, "%s needs a value", arguments[0]);
    }
    return 1;
}

static const char *default_of(const struct settings *settings, enum setting_id id)
{
    if (id == SETTING_LISTEN_ADDR &&
        (SETTING_GIVEN(settings, GUARD_SERVICE) || SETTING_GIVEN(settings, FORWARDS)))
        return "none";
    return id == SETTING_LISTEN_ADDR && settings->dev ? "127.0.0.1:8080" : setting_table[id].fallback;
}

void settings_read(struct settings *settings, char *const *arguments, struct strings *rest)
{
    read_environment(settings);
    settings->first_argument = *arguments;
    while (*arguments) {
        enum setting_id id = find_flag(*arguments);
        if (id < SETTING_COUNT) {
            arguments += read_flag(settings, id, arguments);
        } else if (same_string(*arguments, "--dev")) {
            settings->dev = true;
            arguments++;
        } else {
            strings_add(rest, *arguments++);
        }
    }
    for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
        struct setting_value *value = &settings->values[id];
        if (!value->given)
            value->text = string_copy(default_of(settings, id));
        bool about_keys = id >= SETTING_KEY_ROTATION && id <= SETTING_KEY_IMPORT_FILE;
        if (!setting_table[id].only_if_used || (about_keys && SETTING_GIVEN(settings, KEY_STORE)))
            settings_parse(settings, id);
    }
}

void settings_free(struct settings *settings)
{
    for (enum setting_id id = 0; id < SETTING_COUNT; id++)
        string_release(&settings->values[id].text);
    strings_free(&settings->errors);
    strings_free(&settings->warnings);
}
