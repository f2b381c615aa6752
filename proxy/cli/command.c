#include "cli/command.h"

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
