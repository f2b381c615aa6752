#include "config/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "config/setting_parsers.h"

#define VAULT_PREFIX "VAULT_"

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

static void add_line(struct strings *lines, const char *name, const char *format, va_list arguments)
{
    struct error line;
    error_set_list(&line, format, arguments);
    error_set(&line, "%s: %s", name, line.text);
    strings_add(lines, line.text);
}

void settings_add_error(struct settings *settings, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(&settings->errors, name, format, arguments);
    va_end(arguments);
}

void settings_add_warning(struct settings *settings, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_line(&settings->warnings, name, format, arguments);
    va_end(arguments);
}

void settings_reject(struct settings *settings, enum setting_id id, const char *format, ...)
{
    settings->values[id].rejected = true;
    va_list arguments;
    va_start(arguments, format);
    add_line(&settings->errors, setting_table[id].name, format, arguments);
    va_end(arguments);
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

void settings_parse(struct settings *settings, enum setting_id id)
{
    const struct setting *setting = &setting_table[id];
    struct setting_value *value = &settings->values[id];
    if (!value->text)
        return;
    struct error error;
    value->invalid = !setting->parse(value->text, &value->number, &error);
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
            value->text = string_copy(
                settings->dev && id == SETTING_LISTEN_ADDR ? "127.0.0.1:8080" : setting_table[id].fallback);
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

void settings_refuse_arguments(struct settings *settings, const struct strings *arguments)
{
    for (size_t i = 0; i < arguments->count; i++) {
        /* Any other may be a secret: a mistyped flag's value, or the rest of one that was not quoted. */
        const char *argument = arguments->items[i];
        OWNED_STRING name = string_format("%.*s", (int)strcspn(argument, "="), argument);
        bool is_name = !name[strspn(name, "abcdefghijklmnopqrstuvwxyz-_")] &&
                       (name[0] == '-' || same_string(argument, settings->first_argument));
        if (is_name)
            settings_add_error(settings, name, "unknown flag, command or argument; see --help");
        else
            settings_add_error(settings, "an argument",
                               "it is unknown, and not shown since it may be a secret; quote a value that "
                               "has spaces, and see --help");
    }
}

bool settings_take_switch(struct settings *settings, const struct strings *arguments, const char *name)
{
    OWNED_STRINGS others = { 0 };
    for (size_t i = 0; i < arguments->count; i++)
        if (!same_string(arguments->items[i], name))
            strings_add(&others, arguments->items[i]);
    settings_refuse_arguments(settings, &others);
    return others.count < arguments->count;
}

void settings_read_command_flags(struct settings *settings, const struct strings *arguments,
                                 const struct command_flag *flags)
{
    OWNED_STRINGS others = { 0 };
    for (size_t i = 0; i < arguments->count; i++) {
        const char *argument = arguments->items[i];
        const struct command_flag *flag = flags;
        while (flag->name &&
               !(starts_with(argument, flag->name) && strcspn(argument, "=") == strlen(flag->name)))
            flag++;
        if (!flag->name) {
            strings_add(&others, argument);
            continue;
        }
        const char *equals = strchr(argument, '=');
        bool follows = !equals && i + 1 < arguments->count && !starts_with(arguments->items[i + 1], "--");
        size_t before = flag->values->count;
        strings_add_split(flag->values,
                          equals    ? equals + 1
                          : follows ? arguments->items[++i]
                                    : "",
                          flag->separators);
        if (flag->values->count == before) /* an unset shell variable must not ask for the whole grant */
            settings_add_error(settings, flag->name, "it needs a value");
    }
    settings_refuse_arguments(settings, &others);
}

bool settings_print_errors(const struct settings *settings)
{
    for (size_t i = 0; i < settings->errors.count; i++)
        (void)fprintf(stderr, "%s\n", settings->errors.items[i]);
    return settings->errors.count > 0;
}
