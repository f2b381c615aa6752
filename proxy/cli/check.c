#include "base/log.h"
#include "cli/app.h"
#include "cli/commands.h"

static void describe_success(const struct assembly *assembly, const struct driver *driver, struct text *out)
{
    if (driver->kind == KIND_METADATA) {
        text_add_format(out, "service %s", metadata_service(assembly->metadata)->id);
    } else if (driver->kind == KIND_ISSUER) {
        const struct trusted_issuer *entry = trust_policy_find_issuer(assembly->trust->policy, driver->name);
        text_add_format(out, "usable keys: %zu", issuer_keys(entry->issuer)->count);
    } else if (driver == assembly->signer->driver) {
        text_add(out, signer_kind_name(assembly->signer->kind));
        if (assembly->signer->unproven)
            text_add(out,
                     ", but unproven: Vault does not answer sys/capabilities-self for this token, so only a "
                     "mint can tell whether it is alive and may sign; give it Vault's default policy");
    } else {
        text_add(out, "logged in");
    }
}

static bool print_dependency(const struct assembly *assembly, const struct driver *driver)
{
    bool ok = driver->machine.resolved;
    OWNED_TEXT detail = { 0 };
    if (ok)
        describe_success(assembly, driver, &detail);
    else
        text_add(&detail, driver_cause(driver));
    struct error line;
    error_set(&line, "[%c]%s%s %s: %s", ok ? '+' : '-', driver->kind == KIND_ISSUER ? "issuer " : "",
              driver->name, ok ? "ok" : "failed", detail.data);
    puts(line.text);
    if (driver->kind == KIND_ISSUER) {
        const struct trusted_issuer *entry = trust_policy_find_issuer(assembly->trust->policy, driver->name);
        const struct strings *skipped = issuer_skipped_keys(entry->issuer);
        for (size_t i = 0; i < skipped->count; i++)
            printf("   skipped %s\n", skipped->items[i]);
    }
    return ok;
}

enum exit_code command_check(struct settings *settings, const struct strings *arguments)
{
    log_configure(LOG_LEVEL_NONE, LOG_FORMAT_TEXT);
    CLEANUP(assembly_end) struct assembly assembly = { 0 };
    refuse_arguments(settings, arguments);
    assembly_begin(&assembly, settings);
    assembly.supervisor.single_attempt = true;
    assembly_add_all(&assembly);
    for (size_t i = 0; i < settings->warnings.count; i++)
        printf("[!]%s\n", settings->warnings.items[i]);
    if (print_mistakes(settings))
        return EXIT_BAD_SETTINGS;
    puts("[+]settings ok");
    assembly_try_once(&assembly);
    bool ok = true;
    const struct driver *driver;
    TAILQ_FOREACH(driver, &assembly.supervisor.drivers, link)
        ok = print_dependency(&assembly, driver) && ok;
    assembly_log_out(&assembly, DEPENDENCY_NEVER);
    return ok ? EXIT_CLEAN : EXIT_FAILED;
}
