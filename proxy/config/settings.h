/* The table of settings, and their values from the command line and the environment. */
#pragma once

#include "base/string_list.h"
#include "config/setting_parsers.h"

enum setting_id {
#define ROW(id, ...) SETTING_##id,
#define ROW_IF_USED ROW
#include "config/setting_rows.h"
#undef ROW
#undef ROW_IF_USED
    SETTING_COUNT,
};

struct setting {
    const char *name;
    const char *fallback; /* the default; NULL for none */
    setting_check *check; /* it has one of these three */
    setting_parser *parse;
    const char *const *either;
    const char *help;
    bool only_if_used; /* it may be meant for another program, so it is parsed only once we need it */
};

extern const struct setting setting_table[SETTING_COUNT];

struct setting_value {
    char *text; /* trimmed; the default if not given; else NULL */
    int64_t number;
    bool given;
    bool from_flag;
    bool from_twin; /* its BAO_ variable */
    bool invalid;   /* it does not parse */
    bool rejected;  /* for that, or for any other error */
};

/* It starts zeroed. */
struct settings {
    const char *first_argument; /* borrowed; NULL if there is none */
    struct setting_value values[SETTING_COUNT];
    bool dev;
    bool once;               /* write the token files, and exit */
    bool one_token;          /* print one, and exit */
    struct strings errors;   /* each starts with the name of a setting or flag */
    struct strings warnings; /* the same, for what is accepted but looks unintended */
};

/* Reads the flags in the NULL-terminated `arguments`, then the environment. What is not a setting's flag is
 * added to `rest`, in order. */
void settings_read(struct settings *settings, char *const *arguments, struct strings *rest);
void settings_free(struct settings *settings);

PRINTF_LIKE(3) void settings_add_line(struct strings *lines, const char *name, const char *format, ...);
#define settings_add_error(settings, name, ...) settings_add_line(&(settings)->errors, name, __VA_ARGS__)
#define settings_add_warning(settings, name, ...) settings_add_line(&(settings)->warnings, name, __VA_ARGS__)
#define settings_reject(settings, id, ...)   \
    ((settings)->values[id].rejected = true, \
     settings_add_error(settings, setting_table[id].name, __VA_ARGS__))

/* Each adds an error if `id` is given: without `needed`, or with `other`. */
void settings_require(struct settings *settings, enum setting_id id, enum setting_id needed);
void settings_exclude(struct settings *settings, enum setting_id id, enum setting_id other, const char *why);

/* settings_read() does this for all but those that are `only_if_used`. */
void settings_parse(struct settings *settings, enum setting_id id);

/* True if none from `first` to `last` is rejected. */
bool settings_are_sound(const struct settings *settings, enum setting_id first, enum setting_id last);

/* Whether an injected sidecar can use that variable, and could parse its value. It opens no file. */
MUST_CHECK bool setting_check_variable(const char *name, const char *value, struct error *error);

/* Such as --listen-addr. The caller frees it. */
char *setting_flag(const struct setting *setting);

/* clang-format off */
#define SETTING_TEXT(settings, id) ((const char *)(settings)->values[SETTING_##id].text)
#define SETTING_NUMBER(settings, id) ((settings)->values[SETTING_##id].number)
#define SETTING_GIVEN(settings, id) ((settings)->values[SETTING_##id].given)
/* clang-format on */
