#include "cli/commands.h"

#include <unistd.h>

#include "base/log.h"

static const char usage[] =
    "Usage: token-issuer-proxy [COMMAND] [--dev] [--SETTING VALUE]...\n"
    "\n"
    "Issues admin tokens, and waits for whatever it depends on.\n"
    "\n"
    "Commands:\n"
    "  serve     Serve tokens. This is the default.\n"
    "  check     Validate the settings and try each dependency once. Mints nothing.\n"
    "  explain   Read a caller's token on standard input, and say what it gets or why not.\n"
    "  probe [--wait] [--timeout DURATION] [PATH or URL]\n"
    "            Ask a running proxy for /readyz, on PROBE_ADDR or else LISTEN_ADDR.\n"
    "            With --wait, ask until it passes.\n"
    "\n"
    "Options:\n"
    "  --dev       Fill in what is unset: a throwaway key, example metadata, 127.0.0.1:8080.\n"
    "  --help      Print this text.\n"
    "  --version   Print the version.\n"
    "\n"
    "Exit codes: 0 success, 1 a dependency or a check failed, 2 bad settings.\n"
    "\n"
    "Settings are flags or environment variables. A flag wins, and empty means unset.\n"
    "Each VAULT_ variable has a BAO_ twin, which wins over it. Durations read 500ms, 10s, 1h30m.\n"
    "HTTP_PROXY, HTTPS_PROXY, NO_PROXY, SSL_CERT_FILE and SSL_CERT_DIR work as in Go programs.\n"
    "\n";

static const struct {
    const char *name;
    command *run;
} commands[] = {
    { "serve", command_serve },
    { "check", command_check },
    { "explain", command_explain },
    { "probe", command_probe },
};

void refuse_arguments(struct settings *settings, const struct strings *arguments)
{
    for (size_t i = 0; i < arguments->count; i++) {
        /* What follows these may be a secret: a value, a URL's password, the rest of a token. */
        const char *argument = arguments->items[i];
        OWNED_STRING name = string_format("%.*s", (int)strcspn(argument, "=:."), argument);
        settings_add_error(settings, name, "unknown flag, command or argument; see --help");
    }
}

bool print_errors(const struct settings *settings)
{
    for (size_t i = 0; i < settings->errors.count; i++)
        (void)fprintf(stderr, "%s\n", settings->errors.items[i]);
    return settings->errors.count > 0;
}

static void configure_log(const struct settings *settings)
{
    const struct setting_value *level = &settings->values[SETTING_LOG_LEVEL];
    const struct setting_value *format = &settings->values[SETTING_LOG_FORMAT];
    enum log_level usual_level = SETTING_NUMBER(settings, DEBUG) ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO;
    enum log_format usual_format = isatty(STDERR_FILENO) ? LOG_FORMAT_TEXT : LOG_FORMAT_JSON;
    log_configure(level->given && !level->invalid ? (enum log_level)level->number : usual_level,
                  format->given && !format->invalid ? (enum log_format)format->number : usual_format);
}

enum exit_code run_command_line(char *const *arguments)
{
    CLEANUP(settings_free) struct settings settings = { 0 };
    OWNED_STRINGS rest = { 0 };
    settings_read(&settings, arguments, &rest);
    configure_log(&settings);
    if (strings_contain(&rest, "--help") || strings_contain(&rest, "-h")) {
        (void)fputs(usage, stdout);
        settings_write_help(stdout);
        return EXIT_CLEAN;
    }
    if (strings_contain(&rest, "--version")) {
        puts("token-issuer-proxy " VERSION);
        return EXIT_CLEAN;
    }
    for (size_t i = 0; rest.count > 0 && i < COUNT_OF(commands); i++)
        if (same_string(rest.items[0], commands[i].name))
            return commands[i].run(&settings, &(struct strings){ rest.items + 1, rest.count - 1 });
    return command_serve(&settings, &rest);
}
