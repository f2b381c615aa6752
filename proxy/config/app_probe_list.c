#include "config/app_probe_list.h"

#include <strings.h>

#include "base/utf8.h"
#include "config/setting_parsers.h"

static bool has_only(json_object *object, const char *const *keys, const char *form, struct error *error)
{
    if (!json_object_is_type(object, json_type_object))
        return fail(error, "it must be an object with %s", form);
    return !json_unknown_key(object, keys) ||
           fail(error, "%.80s is an unknown key; write %s", json_unknown_key(object, keys), form);
}

static bool read_number(json_object *object, const char *key, int64_t most, int64_t *out, struct error *error)
{
    json_object *value = json_member(object, key);
    *out = json_object_get_int64(value);
    return (json_object_is_type(value, json_type_int) && *out >= 1 && *out <= most) ||
           fail(error, "%s must be a number from 1 to %lld, without quotes", key, (long long)most);
}

static bool read_header(json_object *header, struct strings *out, struct error *error)
{
    if (!has_only(header, (const char *const[]){ "name", "value", NULL }, "a header's name and value", error))
        return false;
    const char *name = json_string_member(header, "name");
    const char *value = json_has(header, "value") ? json_string_member(header, "value") : "";
    if (!name || !*name || !is_visible_word(name) || strpbrk(name, ":;") || !value ||
        !utf8_is_printable(value))
        return fail(error, "each of httpHeaders needs a name without spaces, and a value of one line");
    /* To libcurl, "Name:" removes a header and "Name;" sends it empty. The kubelet removes these two. */
    bool is_empty = !value[strspn(value, " ")];
    bool removes = strcasecmp(name, "Accept") == 0 || strcasecmp(name, "User-Agent") == 0;
    if (!is_empty)
        strings_take(out, string_format("%s: %s", name, value));
    else if (strcasecmp(name, "Host") != 0)
        strings_take(out, string_join(name, removes ? ":" : ";"));
    return true;
}

static bool read_action(json_object *action, struct app_probe_options *out, struct error *error)
{
    int64_t port = 0;
    if (!read_number(action, "port", UINT16_MAX, &port, error))
        return false;
    const char *scheme = json_has(action, "scheme") ? json_string_member(action, "scheme") : "HTTP";
    if (!scheme || (strcasecmp(scheme, "HTTP") != 0 && strcasecmp(scheme, "HTTPS") != 0))
        return fail(error, "scheme must be HTTP or HTTPS");
    const char *path = json_has(action, "path") ? json_string_member(action, "path") : "/";
    if (!path)
        return fail(error, "path must be a string");
    json_object *headers = json_member(action, "httpHeaders");
    if (headers && !json_object_is_type(headers, json_type_array))
        return fail(error, "httpHeaders must be a list");
    for (size_t i = 0; i < json_array_length(headers); i++)
        if (!read_header(json_object_array_get_idx(headers, i), &out->headers, error))
            return false;
    OWNED_TEXT url = { 0 };
    text_add_format(&url, "%s://localhost:%d/", strcasecmp(scheme, "HTTP") == 0 ? "http" : "https",
                    (int)port);
    for (const unsigned char *at = (const unsigned char *)path + (*path == '/'); *at; at++)
        text_add_format(&url, *at > ' ' && *at < 0x7f && *at != '\\' ? "%c" : "%%%02X", *at);
    return url_parse(url.data, &out->url, error);
}

static bool read_entry(json_object *entry, struct app_probe_options *out, struct error *error)
{
    static const char *const keys[] = { "httpGet", "tcpSocket", "timeoutSeconds", NULL };
    static const char *const http_keys[] = { "port", "path", "scheme", "httpHeaders", NULL };
    int64_t seconds = 1;
    if (!has_only(entry, keys, "httpGet or tcpSocket, and perhaps timeoutSeconds", error) ||
        (json_has(entry, "timeoutSeconds") &&
         !read_number(entry, "timeoutSeconds", INT32_MAX, &seconds, error)))
        return false;
    out->timeout_ms = seconds * 1000;
    out->only_connects = json_has(entry, "tcpSocket");
    if (out->only_connects == json_has(entry, "httpGet"))
        return fail(error, "it needs either httpGet or tcpSocket");
    json_object *action = json_member(entry, out->only_connects ? "tcpSocket" : "httpGet");
    return (out->only_connects
                ? has_only(action, (const char *const[]){ "port", NULL }, "port", error)
                : has_only(action, http_keys, "port, and perhaps path, scheme and httpHeaders", error)) &&
           read_action(action, out, error);
}

bool app_probe_list_parse(const char *json, struct app_probe_list *out, struct error *error)
{
    OWNED_JSON list = NULL;
    if (!read_json_list(json, MAX_APP_PROBES, "probes, as in [{\"httpGet\": {\"port\": 8080}}]", &list,
                        error))
        return false;
    size_t count = json_array_length(list);
    for (size_t i = 0; i < count; i++)
        if (!read_entry(json_object_array_get_idx(list, i), &out->items[out->count++], error))
            return fail(error, "[%zu]: %s", i, error->text);
    return true;
}

bool expect_app_probes(const char *json, struct error *error)
{
    OWNED_APP_PROBE_LIST list = { .count = 0 };
    return app_probe_list_parse(json, &list, error);
}
