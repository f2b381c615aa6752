#include "cli/lifecycle.h"

static enum exit_code run(struct settings *settings, const struct strings *arguments)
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

const struct command token_command = {
    .name = "token",
    .arguments = "[--format FORMAT] [--scope SCOPE]... [--audience AUDIENCE]...",
    .summary = "Print one token, from any signer.",
    .help = "It takes the settings of the server, opens no listener, and logs to standard error.\n"
            "It waits for its dependencies for STARTUP_TIMEOUT. If that is unset, it waits out an\n"
            "outage for 30s, and a refusal ends it at once. A file that it reads may be a pipe.\n"
            "\n"
            "  --format FORMAT       raw (the default), header, json, or exec-credential for kubectl.\n"
            "  --scope SCOPE         Ask for this scope only. It may be repeated.\n"
            "  --audience AUDIENCE   Ask for this audience only. It may be repeated.\n"
            "\n"
            "It exits 0 with a token, 1 without one, and 2 for a configuration error.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy token --dev --format header",
    .settings = (const enum setting_id[]){ SETTING_ISSUER_URL, SETTING_OAUTH_TOKEN_URL,
                                           SETTING_OAUTH_IDENTITY_FILE, SETTING_TOKEN_SCOPES,
                                           SETTING_TOKEN_AUDIENCE, SETTING_STARTUP_TIMEOUT, SETTING_COUNT },
    .run = run,
};
