#include "config/token_file_list.h"

#include <stdlib.h>

#include "config/setting_parsers.h"

static bool read_names(json_object *entry, const char *key, struct strings *out, struct error *error)
{
    return !json_has(entry, key) || (json_strings(json_member(entry, key), out) && out->count > 0) ||
           fail(error, "%s: it must be a list of at least one string, or be left out", key);
}

static bool read_mode(json_object *entry, mode_t *mode, struct error *error)
{
    *mode = USUAL_FILE_MODE;
    if (!json_has(entry, "mode"))
        return true;
    const char *digits = json_string_member(entry, "mode");
    unsigned long value = digits ? strtoul(digits, NULL, 8) : 0;
    *mode = (mode_t)value;
    return (digits && strlen(digits) >= 3 && !digits[strspn(digits, "01234567")] && value <= 0777) ||
           fail(error, "mode: it must be an octal string up to \"0777\", in quotes, as in \"0640\"");
}

static bool read_entry(json_object *entry, struct token_file_options *out, struct error *error)
{
    static const char *const keys[] = { "path", "format", "mode", "scopes", "audiences", NULL };
    const char *path = json_string_member(entry, "path");
    if (json_object_is_type(entry, json_type_object) && json_unknown_key(entry, keys))
        return fail(error, "%.80s: unknown key; the keys are path, format, mode, scopes and audiences",
                    json_unknown_key(entry, keys));
    if (!path || !*path || *path == ' ' || path[strlen(path) - 1] == ' ')
        return fail(error, "path: each entry is an object that needs one, with no space at its start or end");
    if (!expect_path(path, error))
        return fail(error, "path: %s", error->text);
    out->path = string_copy(path);
    const char *format = json_string_member(entry, "format");
    if (json_has(entry, "format") &&
        (!format || !token_format_named(format, &out->format) || out->format == FORMAT_EXEC_CREDENTIAL))
        return fail(error, "format: it must be raw, header or json");
    return read_mode(entry, &out->mode, error) && read_names(entry, "scopes", &out->request.scopes, error) &&
           read_names(entry, "audiences", &out->request.audiences, error);
}

bool token_file_list_parse(const char *json, struct token_file_list *out, struct error *error)
{
    OWNED_TEXT wrapped = { 0 };
    text_add_format(&wrapped, "{\"list\":%s}", json);
    OWNED_JSON document = *json == '[' ? json_parse_object(&wrapped, NULL, error) : NULL;
    if (*json == '[' && !document)
        return fail(error, "it is not valid JSON (%s)", error->text);
    json_object *list = json_member(document, "list");
    size_t count = json_array_length(list);
    if (count == 0 || count > MAX_TOKEN_FILES || json_object_object_length(document) != 1)
        return fail(error,
                    "it must be a JSON list of 1 to %d files, as in [{\"path\": \"/run/tokens/token\"}]",
                    MAX_TOKEN_FILES);
    for (size_t i = 0; i < count; i++) {
        if (!read_entry(json_object_array_get_idx(list, i), &out->items[out->count++], error))
            return fail(error, "[%zu].%s", i, error->text);
    }
    return true;
}

bool expect_token_files(const char *json, struct error *error)
{
    OWNED_TOKEN_FILE_LIST list = { .count = 0 };
    return token_file_list_parse(json, &list, error);
}

void token_file_list_free(struct token_file_list *list)
{
    while (list->count > 0)
        token_file_options_free(&list->items[--list->count]);
}
