#include "base/log.h"
#include "cli/app.h"
#include "cli/commands.h"

static void describe_success(const struct app *app, const struct dependency *dependency, struct text *out)
{
    if (dependency->kind == KIND_METADATA) {
        text_add_format(out, "service %s", metadata_service(app->metadata)->id);
    } else if (dependency->kind == KIND_ISSUER) {
        const struct trusted_issuer *entry = trust_policy_find_issuer(app->trust->policy, dependency->name);
        text_add_format(out, "usable keys: %zu", issuer_keys(entry->issuer)->count);
    } else if (dependency == app->signer->dependency) {
        text_add(out, signer_kind_name(app->signer->kind));
        if (app->signer->unproven)
            text_add(out,
                     ", but unproven: Vault does not answer sys/capabilities-self for this token, so only a "
                     "mint can tell whether it is alive and may sign; give it Vault's default policy");
    } else {
        text_add(out, "logged in");
    }
}

static bool print_dependency(const struct app *app, const struct dependency *dependency)
{
    bool ok = dependency->machine.resolved;
    OWNED_TEXT detail = { 0 };
    if (ok)
        describe_success(app, dependency, &detail);
    else
        text_add(&detail, dependency_cause(dependency));
    struct error line;
    error_set(&line, "[%c]%s%s %s: %s", ok ? '+' : '-', dependency->kind == KIND_ISSUER ? "issuer " : "",
              dependency->name, ok ? "ok" : "failed", detail.data);
    puts(line.text);
    if (dependency->kind == KIND_ISSUER) {
        const struct trusted_issuer *entry = trust_policy_find_issuer(app->trust->policy, dependency->name);
        const struct strings *skipped = issuer_skipped_keys(entry->issuer);
        for (size_t i = 0; i < skipped->count; i++)
            printf("   skipped %s\n", skipped->items[i]);
    }
    return ok;
}

enum exit_code command_check(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(app_end) struct app app = { 0 };
    refuse_arguments(settings, arguments);
    app_begin(&app, settings);
    app.loop.single_attempt = true;
    app_add_all(&app);
    for (size_t i = 0; i < settings->warnings.count; i++)
        printf("[!]%s\n", settings->warnings.items[i]);
    if (print_errors(settings))
        return EXIT_BAD_SETTINGS;
    puts("[+]settings ok");
    app_try_once(&app);
    bool ok = true;
    const struct dependency *dependency;
    TAILQ_FOREACH(dependency, &app.loop.dependencies, link)
        ok = print_dependency(&app, dependency) && ok;
    app_log_out(&app, DEPENDENCY_NEVER);
    return ok ? EXIT_CLEAN : EXIT_FAILED;
}
