#include "cli/help.h"

static const struct {
    const char *task;
    enum setting_id first, last;
} groups[] = {
    { "Listening", SETTING_LISTEN_ADDR, SETTING_MAX_CONNECTIONS },
    { "Encrypting with a CA of our own", SETTING_CA_STORE, SETTING_SECURE_NAMES },
    { "Choosing who gets tokens", SETTING_TRUST_FILE, SETTING_RATE_LIMIT },
    { "Injecting sidecars into pods", SETTING_INJECT_WEBHOOK, SETTING_INJECT_ISSUER_URL },
    { "Choosing what tokens say", SETTING_TOKEN_ISSUER, SETTING_TOKEN_PROFILE },
    { "Naming the audience", SETTING_TOKEN_AUDIENCE, SETTING_TOKEN_AUDIENCE },
    { "Taking the audience from a service list", SETTING_SERVICE_METADATA_URL,
      SETTING_SERVICE_METADATA_REFRESH },
    { "Signing with keys that rotate themselves", SETTING_KEY_STORE, SETTING_KEY_IMPORT_FILE },
    { "Signing with a key file", SETTING_SIGNING_KEY_FILE, SETTING_SIGNING_KEY_FILE },
    { "Signing in Vault", SETTING_TRANSIT_KEY, SETTING_ROLE },
    { "Getting tokens from another issuer, with no key", SETTING_ISSUER_URL, SETTING_OAUTH_PARAMS },
    { "Guarding a service", SETTING_GUARD_SERVICE, SETTING_APP_PROBES },
    { "Calling a service", SETTING_FORWARDS, SETTING_FORWARDS },
    { "Keeping tokens in files", SETTING_TOKEN_FILE, SETTING_TOKEN_FILES },
    { "Reaching Vault (a BAO_ twin of each variable wins over it)", SETTING_VAULT_ADDR,
      SETTING_VAULT_SKIP_VERIFY },
    { "Reaching the Kubernetes API server", SETTING_KUBERNETES_SERVICE_HOST,
      SETTING_KUBERNETES_CREDENTIALS_DIR },
    { "Waiting for dependencies", SETTING_WAIT_FOR, SETTING_STARTUP_TIMEOUT },
    { "Stopping", SETTING_SHUTDOWN_DELAY, SETTING_SHUTDOWN_TIMEOUT },
    { "Logging", SETTING_LOG_LEVEL, SETTING_DEBUG },
};

static void write_setting(enum setting_id id)
{
    const struct setting *setting = &setting_table[id];
    OWNED_STRING flag = setting_flag(setting);
    printf("  %s, %s", flag, setting->name);
    if (setting->fallback)
        printf(" (default %s)", setting->fallback);
    printf("\n      %s\n", setting->help);
}

void help_write(const struct command *const *commands, size_t count)
{
    puts("Usage: token-issuer-proxy [COMMAND] [--dev] [--SETTING VALUE]...\n"
         "\n"
         "Issues signed, short-lived tokens (JWTs) to the callers that its rules admit, keeps tokens\n"
         "fresh in files, and checks them for gateways. As a sidecar it guards a service, or adds\n"
         "tokens to an application's calls. It waits for whatever it depends on.\n"
         "\n"
         "Commands:");
    for (size_t i = 0; i < count; i++)
        printf("  %-11s %s\n", commands[i]->name, commands[i]->summary);
    puts("\n"
         "Options:\n"
         "  --dev       Fill in what is unset: a throwaway key, an example audience, 127.0.0.1:8080.\n"
         "  --help      Print this text, or after a command, that command's help.\n"
         "  --version   Print the version.\n"
         "\n"
         "Exit codes: 0 on success, 1 if a dependency, a check or a test failed, 2 for a configuration "
         "error.\n"
         "\n"
         "Each setting below is a flag and an environment variable. The flag wins, and empty means unset.\n"
         "Durations read 500ms, 10s or 1h30m. HTTP_PROXY, HTTPS_PROXY, NO_PROXY, SSL_CERT_FILE and\n"
         "SSL_CERT_DIR work as in Go programs.");
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        printf("\n%s:\n", groups[i].task);
        for (enum setting_id id = groups[i].first; id <= groups[i].last; id++)
            write_setting(id);
    }
}

void help_write_command(const struct command *command)
{
    printf("Usage: token-issuer-proxy %s %s\n\n%s\n\n%s\n", command->name, command->arguments,
           command->summary, command->help);
    if (!command->settings)
        return;
    puts("\nSettings (token-issuer-proxy --help lists them all):");
    for (const enum setting_id *id = command->settings; *id != SETTING_COUNT; id++)
        write_setting(*id);
}
