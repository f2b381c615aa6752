#include "cli/lifecycle.h"

enum exit_code command_token(struct settings *settings, const struct strings *arguments)
{
    lifecycle_hold_signals(true);
    CLEANUP(token_file_options_free) struct token_file_options printed = { 0 };
    OWNED_STRINGS formats = { 0 };
    const struct command_flag flags[] = { { "--scope", &printed.request.scopes, " " },
                                          { "--audience", &printed.request.audiences, "" },
                                          { "--format", &formats, "" },
                                          { 0 } };
    settings_read_command_flags(settings, arguments, flags);
    if (formats.count > 1 || (formats.count == 1 && !token_format_named(formats.items[0], &printed.format)))
        settings_add_error(settings, "--format", "give one of raw, header, json and exec-credential");
    settings->one_token = true;

    struct app app = { .printed = &printed };
    struct lifecycle lifecycle = { .app = &app };
    app_begin(&app, settings);
    app_add_all(&app);
    app_log_warnings(&app);
    if (settings->errors.count == 0) {
        lifecycle_run(&lifecycle);
        lifecycle_close(&lifecycle);
    }
    return lifecycle_end(&lifecycle);
}
