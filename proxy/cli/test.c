#include "base/file.h"
#include "base/log.h"
#include "base/utf8.h"
#include "cli/app.h"
#include "cli/command.h"
#include "policy/trust_file.h"

static void print_lines(FILE *out, const char *path, const struct strings *lines)
{
    for (size_t i = 0; i < lines->count; i++)
        (void)fprintf(out, "%s: %s\n", path, lines->items[i]);
}

static enum exit_code test_file(const char *path)
{
    OWNED_STRING shown = string_copy(path);
    utf8_make_inert(shown);
    OWNED_TEXT text = { 0 };
    struct error error;
    if (!file_read(path, FILE_MAX_SIZE, &text, &error)) {
        (void)fprintf(stderr, "%s\n", error.text);
        return EXIT_BAD_SETTINGS;
    }
    OWNED_TRUST_REPORT report = { 0 };
    trust_policy_free(trust_file_parse(&text, &(struct trust_file_options){ .infer_roles = true }, &report));
    print_lines(stderr, shown, &report.errors);
    if (report.errors.count > 0)
        return EXIT_BAD_SETTINGS;
    for (size_t i = 0; i < report.warnings.count; i++)
        printf("%s: warning: %s\n", shown, report.warnings.items[i]);
    print_lines(stdout, shown, &report.failures);
    print_lines(stdout, shown, &report.overruled);
    size_t failed = report.failed + report.overruled_count;
    printf("%s: the file is valid; tests: %zu passed, %zu failed\n", shown, report.test_count - failed,
           failed);
    return failed > 0 ? EXIT_FAILED : EXIT_CLEAN;
}

/* The other settings may name files, such as keys, that only the server is given. */
static void keep_errors_that_matter(struct settings *settings)
{
    static const enum setting_id used[] = { SETTING_TRUST_FILE, SETTING_TOKEN_ISSUER, SETTING_KEY_ROTATION };
    strings_free(&settings->errors);
    for (size_t i = 0; i < COUNT_OF(used); i++)
        if (settings->values[used[i]].invalid)
            settings_parse(settings, used[i]);
}

static enum exit_code test_as_server(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    keep_errors_that_matter(settings);
    OWNED_STRINGS advice = { 0 };
    settings_read_command_flags(settings, arguments,
                                (const struct command_flag[]){ { "--advice", &advice, "\n" }, { 0 } });
    if (!SETTING_GIVEN(settings, TRUST_FILE))
        settings_add_error(settings, "TRUST_FILE", "it is missing, and --as-server needs it");
    CLEANUP(app_end) struct app app = { 0 };
    app_begin(&app, settings);
    app.loop.single_attempt = true;
    if (settings->errors.count == 0)
        app_add_trust(&app);
    for (size_t i = 0; i < settings->warnings.count; i++)
        printf("warning: %s\n", settings->warnings.items[i]);
    if (!settings_print_errors(settings)) {
        puts("the server would accept TRUST_FILE");
        return EXIT_CLEAN;
    }
    for (size_t i = 0; i < advice.count; i++)
        (void)fprintf(stderr, "%s\n", advice.items[i]);
    return EXIT_BAD_SETTINGS;
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    if (arguments->count > 0 && same_string(arguments->items[0], "--as-server"))
        return test_as_server(settings, &(struct strings){ arguments->items + 1, arguments->count - 1 });
    strings_free(&settings->errors); /* it uses none of them */
    for (size_t i = 0; i < arguments->count; i++)
        if (arguments->items[i][0] == '-')
            settings_refuse_arguments(settings, &(struct strings){ arguments->items + i, 1 });
    if (arguments->count == 0)
        settings_add_error(settings, "test", "name a trust file, as in: token-issuer-proxy test trust.json");
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;
    enum exit_code worst = EXIT_CLEAN;
    for (size_t i = 0; i < arguments->count; i++) {
        enum exit_code code = test_file(arguments->items[i]);
        worst = code > worst ? code : worst;
    }
    return worst;
}

const struct command test_command = {
    .name = "test",
    .arguments = "FILE...",
    .summary = "Check trust files, and run the tests in them.",
    .help = "It uses no settings and no network, so it suits a pipeline or a commit hook.\n"
            "\n"
            "It exits 0 if every test passes, 1 if one fails, and 2 if a file is invalid.\n"
            "\n"
            "  --as-server     In place of FILE: load TRUST_FILE as the server does, with its settings\n"
            "                  and the issuers' files. It exits 2 if the server would refuse the file.\n"
            "  --advice TEXT   After --as-server: end a refusal with this text.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy test trust.json",
    .run = run,
};
