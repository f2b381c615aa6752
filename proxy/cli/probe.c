#include "probes/probe.h"

#include <signal.h>
#include <unistd.h>

#include "cli/command.h"
#include "config/modes.h"
#include "net/address.h"

enum { DEFAULT_TIMEOUT_MS = 3000 };

/* Returns the PATH or URL. */
static const char *read_arguments(struct settings *settings, const struct strings *arguments,
                                  struct probe_options *options)
{
    const char *target = NULL;
    for (size_t i = 0; i < arguments->count; i++) {
        const char *argument = arguments->items[i];
        const char *timeout = NULL;
        if (same_string(argument, "--wait"))
            options->wait = true;
        else if (same_string(argument, "--timeout"))
            timeout = ++i < arguments->count ? arguments->items[i] : "";
        else if (starts_with(argument, "--timeout="))
            timeout = argument + strlen("--timeout=");
        else if (!target && (argument[0] == '/' || starts_with(argument, "http")))
            target = argument;
        else
            settings_refuse_arguments(settings, &(struct strings){ arguments->items + i, 1 });
        struct error error;
        if (timeout && !parse_period(timeout, &options->timeout_ms, &error))
            settings_add_error(settings, "--timeout", "%s", error.text);
    }
    if (!options->timeout_ms && !options->wait)
        options->timeout_ms = DEFAULT_TIMEOUT_MS;
    return target ? target : "/readyz";
}

static char *own_url(struct settings *settings, const char *path)
{
    enum setting_id id = SETTING_GIVEN(settings, PROBE_ADDR) ? SETTING_PROBE_ADDR : SETTING_LISTEN_ADDR;
    if (id == SETTING_LISTEN_ADDR && !settings_listen(settings) && settings_listen_securely(settings))
        id = SETTING_SECURE_ADDR;
    struct address address;
    struct error error;
    if (id == SETTING_LISTEN_ADDR && !settings_listen(settings)) {
        settings_add_error(settings, "PROBE_ADDR",
                           "it is missing, and with LISTEN_ADDR=none there is nothing else to ask");
        return NULL;
    }
    if (!address_parse(settings->values[id].text, &address, &error)) {
        settings_add_error(settings, setting_table[id].name, "%s", error.text);
        return NULL;
    }
    address = address_for_local_client(&address);
    bool tls =
        id == SETTING_SECURE_ADDR || (id == SETTING_LISTEN_ADDR && SETTING_GIVEN(settings, TLS_CERT_FILE));
    return string_format("%s://%s%s", tls ? "https" : "http", address_format(&address).text, path);
}

static void give_up(int number)
{
    (void)number;
    _exit(EXIT_FAILED);
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    strings_free(&settings->errors); /* it may share the server's environment without its files */
    struct probe_options options = { 0 };
    const char *target = read_arguments(settings, arguments, &options);
    options.own_listener = target[0] == '/';
    OWNED_STRING url = options.own_listener ? own_url(settings, target) : string_copy(target);
    if (settings_print_errors(settings))
        return EXIT_BAD_SETTINGS;
    options.url = url;
    /* As PID 1 of a container we would otherwise ignore these, and hold up the pod's deletion. */
    (void)signal(SIGTERM, give_up);
    (void)signal(SIGINT, give_up);
    return probe_run(&options, stdout) ? EXIT_CLEAN : EXIT_FAILED;
}

const struct command probe_command = {
    .name = "probe",
    .arguments = "[--wait] [--timeout DURATION] [PATH or URL]",
    .summary = "Ask a running proxy whether it is ready, where there is no curl.",
    .help = "It asks for PATH, or else /readyz, on the first of PROBE_ADDR, LISTEN_ADDR and SECURE_ADDR\n"
            "that is in use, and prints the reply.\n"
            "\n"
            "  --wait               Keep asking until the answer is 200.\n"
            "  --timeout DURATION   Give up after this long. The default is 3s, or never with --wait.\n"
            "\n"
            "It exits 0 for a 200, 1 for any other outcome, and 2 for a configuration error.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy probe '/readyz?verbose'",
    .settings = (const enum setting_id[]){ SETTING_PROBE_ADDR, SETTING_LISTEN_ADDR, SETTING_SECURE_ADDR,
                                           SETTING_COUNT },
    .run = run,
};
