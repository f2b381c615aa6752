#include "base/file.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "config/trust_file.h"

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

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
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
            "Example:\n"
            "  token-issuer-proxy test trust.json",
    .run = run,
};
