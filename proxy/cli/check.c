#include "base/log.h"
#include "cli/app.h"
#include "cli/command.h"

static bool print_dependency(const struct dependency *dependency)
{
    bool ok = dependency->machine.resolved;
    const struct dependency_traits *traits = &dependency_traits[dependency->kind];
    bool named = dependency_needs_naming(dependency);
    OWNED_TEXT found = { 0 };
    OWNED_STRINGS notes = { 0 };
    dependency->describe(dependency->arg, &found, &notes);
    struct error line;
    error_set(&line, "[%c]%s%s%s %s: %s", ok ? '+' : '-', named ? traits->name : "", named ? " " : "",
              dependency->name, ok ? "ok" : "failed",
              ok ? text_string(&found) : dependency_cause(dependency));
    puts(line.text);
    for (size_t i = 0; i < notes.count; i++)
        printf("   %s\n", notes.items[i]);
    return ok;
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    settings_refuse_arguments(settings, arguments);
    app_begin(&app, settings);
    app.loop.single_attempt = true;
    app_add_all(&app);
    if (settings->errors.count == 0)
        app_traffic_add_idle_guard(&app.traffic);
    for (size_t i = 0; i < settings->warnings.count; i++)
        printf("[!]%s\n", settings->warnings.items[i]);
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;
    puts("[+]settings ok");
    app_try_once(&app);
    bool ok = true;
    const struct dependency *dependency;
    TAILQ_FOREACH(dependency, &app.loop.dependencies, link)
        ok = print_dependency(dependency) && ok;
    app_log_out(&app, DEPENDENCY_NEVER);
    return ok ? EXIT_CLEAN : EXIT_FAILED;
}

const struct command check_command = {
    .name = "check",
    .arguments = "[--SETTING VALUE]...",
    .summary = "Validate the settings, and try each dependency once.",
    .help = "Run it with the settings of the server. It opens no listener and hands out no token,\n"
            "but with ISSUER_URL or OAUTH_TOKEN_URL it asks that server for those that it needs.\n"
            "Each line starts with [+] for a success, [-] for a failure or [!] for a warning.\n"
            "\n"
            "It exits 0 if everything works, 1 if a dependency fails, and 2 for a\n"
            "configuration error.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy check --dev",
    .run = run,
};
