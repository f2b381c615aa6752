#include "config/token_file_list.h"

#include <stdlib.h>

#include "config/setting_parsers.h"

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
    return read_mode(entry, &out->mode, error) && read_token_request(entry, &out->request, error);
}

bool token_file_list_parse(const char *json, struct token_file_list *out, struct error *error)
{
    OWNED_JSON list = NULL;
    if (!read_json_list(json, MAX_TOKEN_FILES, "files, as in [{\"path\": \"/run/tokens/token\"}]", &list,
                        error))
        return false;
    size_t count = json_array_length(list);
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
