#include "inject/annotations.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/json.h"
#include "base/json_text.h"
#include "policy/services.h"

#define SETTING_PREFIX "env." ANNOTATION_PREFIX
#define SPACES " \t\r\n"

enum { MAX_ANNOTATIONS = 64, MAX_VALUE = 16 * 1024, MAX_TOTAL = 64 * 1024 };

static char *converted(char *string, int (*convert)(int))
{
    for (char *at = string; *at; at++)
        *at = (char)convert((unsigned char)*at);
    return string;
}

/* 0 unless it is one. */
static int port_from(const char *digits)
{
    long port = digits[strspn(digits, "0123456789")] ? 0 : strtol(digits, NULL, 10);
    return port <= UINT16_MAX ? (int)port : 0;
}

/* Adds the pieces between the separators, empty ones too, without the white space around them. */
static void split(const char *string, const char *separators, struct strings *out)
{
    do {
        size_t length = strcspn(string, separators);
        OWNED_TEXT piece = { 0 };
        text_add_bytes(&piece, string, length);
        text_trim(&piece);
        strings_add(out, piece.data);
        string += length;
    } while (*string++);
}

static bool is_label(const char *string)
{
    return *string && !string[dns_label_length(string)];
}

static bool read_guard(char *value, struct annotations *out, struct error *error)
{
    if (*value && value[strlen(value) - 1] == ',')
        value[strlen(value) - 1] = '\0';
    OWNED_STRINGS parts = { 0 };
    split(converted(value, tolower), ":", &parts);
    if (parts.count != 2 || !is_label(parts.items[0]) || !port_from(parts.items[1]))
        return fail(error, "write one policy of the pod's namespace and the application's port number, as in "
                           "\"reports:8080\"");
    out->guard = string_copy(parts.items[0]);
    out->guard_port = port_from(parts.items[1]);
    return true;
}

static bool read_call(const char *entry, struct annotations *out, struct error *error)
{
    OWNED_STRINGS parts = { 0 };
    OWNED_STRINGS names = { 0 };
    split(entry, ":", &parts);
    bool forwards = parts.count == 3 && port_from(parts.items[0]) && port_from(parts.items[2]);
    split(parts.items[forwards], "/", &names);
    if ((!forwards && parts.count != 1) || names.count != 2 || !is_label(names.items[0]) ||
        !is_label(names.items[1]))
        return fail(
            error,
            "\"%.150s\" is neither LOCAL_PORT:NAMESPACE/NAME:PORT nor NAMESPACE/NAME; write a list such "
            "as \"9001:finance/reports:8080, ops/metrics\"",
            entry);
    OWNED_STRING service = string_format("%s/%s", names.items[0], names.items[1]);
    for (size_t i = 0; i < out->call_count && !forwards; i++)
        if (!out->calls[i].port && same_string(out->calls[i].service, service))
            return true;
    if (out->call_count == MAX_CALLS)
        return fail(error, "list at most %d services", MAX_CALLS);
    out->calls[out->call_count++] =
        (struct service_call){ string_copy(service), forwards ? port_from(parts.items[0]) : 0,
                               forwards ? port_from(parts.items[2]) : 0 };
    return true;
}

static bool read_calls(char *value, struct annotations *out, struct error *error)
{
    OWNED_STRINGS entries = { 0 };
    strings_add_split(&entries, converted(value, tolower), ",\n");
    for (size_t i = 0; i < entries.count; i++) {
        const char *entry = entries.items[i] + strspn(entries.items[i], SPACES);
        if (*entry && !read_call(entry, out, error))
            return false;
    }
    return out->call_count > 0 ||
           fail(error, "remove it, or list services, as in \"9001:finance/reports:8080, ops/metrics\"");
}

static bool read_token(char *value, struct annotations *out, struct error *error)
{
    out->token = same_string(converted(value, tolower), "true");
    out->declines = same_string(value, "false");
    return out->token || out->declines || fail(error, "write \"true\" or \"false\"");
}

/* The API server judges the quantities. It would drop an unknown key without a word. */
static bool read_resources(const char *value, struct annotations *out, struct error *error)
{
    static const char *const keys[] = { "requests", "limits", NULL };
    OWNED_TEXT text = { 0 };
    text_add(&text, value);
    OWNED_JSON resources = json_parse_object(&text, &(struct json_rules){ .max_values = 32 }, error);
    bool sound = resources && !json_unknown_key(resources, keys);
    for (const char *const *key = keys; sound && *key; key++)
        sound =
            !json_has(resources, *key) || json_object_is_type(json_member(resources, *key), json_type_object);
    if (!sound)
        return fail(error, "write JSON with requests and limits, as in "
                           "{\"requests\": {\"cpu\": \"50m\"}, \"limits\": {\"memory\": \"128Mi\"}}");
    out->resources = string_copy(json_as_text(resources));
    return true;
}

static bool read_setting(char *name, const char *value, variable_check *check, struct annotations *out,
                         struct error *error)
{
    /* Reserved even where the pod does not get them: they belong with its mounts and probes. */
    static const char *const reserved[] = {
        "APP_PROBES", "GUARD_ADDR",  "GUARD_LINK_LOCAL", "GUARD_SERVICE",       "GUARD_UPSTREAM",
        "ISSUER_URL", "LISTEN_ADDR", "OAUTH_CA_FILE",    "OAUTH_IDENTITY_FILE", "OAUTH_TOKEN_URL",
        "POD_IPS",    "PROBE_ADDR",  "TOKEN_FILE",       "TOKEN_FILES",
    };
    converted(name, toupper);
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (same_string(name, reserved[i]))
            return fail(error, "the injector decides that setting; remove the annotation");
    if (!*name || name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
        return fail(error, "end it with the name of a setting, as in " SETTING_PREFIX "LOG_LEVEL");
    if (check && !check(name, value, error))
        return false;
    strings_add(&out->setting_names, name);
    strings_add(&out->setting_values, value);
    return true;
}

static bool read_annotation(const char *key, char *value, variable_check *check, struct annotations *out,
                            struct error *error)
{
    if (starts_with(key, SETTING_PREFIX)) {
        OWNED_STRING name = string_copy(key + strlen(SETTING_PREFIX));
        return read_setting(name, value, check, out, error);
    }
    if (same_string(key, ANNOTATION_PREFIX "guard"))
        return read_guard(value, out, error);
    if (same_string(key, ANNOTATION_PREFIX "calls"))
        return read_calls(value, out, error);
    if (same_string(key, ANNOTATION_PREFIX "token"))
        return read_token(value, out, error);
    if (same_string(key, ANNOTATION_PREFIX "resources"))
        return read_resources(value, out, error);
    if (!same_string(key, ANNOTATION_PREFIX "ca"))
        return fail(error, "it is unknown; use " ANNOTATION_PREFIX
                           "guard, calls, token or resources, or " SETTING_PREFIX "NAME");
    out->has_ca = true;
    return true;
}

static bool check_ports(const struct annotations *annotations, struct error *error)
{
    for (size_t i = 0; i < annotations->call_count; i++) {
        int port = annotations->calls[i].port;
        bool taken = port == annotations->guard_port;
        for (size_t j = 0; j < i; j++)
            taken = taken || port == annotations->calls[j].port;
        if (port && taken)
            return fail(error,
                        "port %d is in use twice; choose another local port in " ANNOTATION_PREFIX "calls",
                        port);
        if (port && strings_contain(&annotations->setting_names, "FORWARDS"))
            return fail(error, ANNOTATION_PREFIX "calls sets FORWARDS; remove " SETTING_PREFIX "FORWARDS");
    }
    return true;
}

bool annotations_read(const char *object, variable_check *check, struct annotations *out, struct error *error)
{
    OWNED_STRINGS seen = { 0 };
    size_t total = 0;
    JSON_TEXT_MEMBERS(name, object) {
        OWNED_STRING key = converted(json_text_copy(name), tolower);
        if (!starts_with(key, ANNOTATION_PREFIX) && !strstr(key, "." ANNOTATION_PREFIX))
            continue;
        if (strings_contain(&seen, key))
            return fail(error, "the annotation %.150s is there twice, in different letter case; keep one",
                        key);
        OWNED_STRING written = json_text_string(json_text_next(name));
        OWNED_TEXT value = { 0 };
        text_add(&value, written ? written : "");
        total += strlen(key) + value.length;
        if (++out->count > MAX_ANNOTATIONS || value.length > MAX_VALUE || total > MAX_TOTAL)
            return fail(
                error,
                "the annotation %.150s is too much; keep to %d of ours, of 16 KiB each and 64 KiB in all",
                key, MAX_ANNOTATIONS);
        strings_add(&seen, key);
        text_drop_byte_order_mark(&value);
        text_trim(&value);
        if (!read_annotation(key, value.data, check, out, error)) {
            OWNED_STRING as_written = json_text_copy(name);
            return fail(error, "the annotation %.150s: %s", as_written, error->text);
        }
    }
    for (size_t i = 0; i < out->setting_names.count && !out->guard; i++)
        if (starts_with(out->setting_names.items[i], "GUARD_"))
            return fail(error,
                        "the annotation " SETTING_PREFIX "%.63s needs " ANNOTATION_PREFIX
                        "guard; add that, or remove it",
                        out->setting_names.items[i]);
    return check_ports(out, error);
}

bool annotations_ask_for_files(const struct annotations *annotations)
{
    for (size_t i = 0; i < annotations->call_count; i++)
        if (!annotations->calls[i].port)
            return true;
    return annotations->token;
}

void annotations_free(struct annotations *annotations)
{
    memory_free(annotations->guard);
    memory_free(annotations->resources);
    for (size_t i = 0; i < annotations->call_count; i++)
        memory_free(annotations->calls[i].service);
    strings_free(&annotations->setting_names);
    strings_free(&annotations->setting_values);
}
