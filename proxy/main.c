#include <curl/curl.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "cli/command.h"

/* The first is the default. */
static const struct {
    const char *name;
    command *run;
    const char *help; /* follows the name */
} commands[] = {
    { "serve", command_serve,
      " [--once]\n"
      "            Serve tokens, and keep the token files. This is the default.\n"
      "            With --once, write the token files and exit." },
    { "token", command_token,
      " [--format raw|header|json|exec-credential] [--scope SCOPE]... [--audience AUDIENCE]...\n"
      "            Print one token. Waits for STARTUP_TIMEOUT, or else 30s." },
    { "check", command_check,
      "     Validate the settings and try each dependency once. Hands out no token." },
    { "explain", command_explain,
      " [--scope SCOPE]... [--audience AUDIENCE]... [--gate NAME]\n"
      "            Read a caller's token on standard input, and say what it gets or why not.\n"
      "            With --gate, say what that gate makes of it." },
    { "test", command_test,
      " FILE...\n"
      "            Check a trust file and run its tests, with no settings and no network." },
    { "rotate", command_rotate,
      " --revoke\n"
      "            Replace every key in KEY_STORE at once, after a leak. No token in use stays valid." },
    { "probe", command_probe,
      " [--wait] [--timeout DURATION] [PATH or URL]\n"
      "            Ask a running proxy for /readyz, on PROBE_ADDR or else LISTEN_ADDR.\n"
      "            With --wait, ask until it passes." },
};

static void write_help(void)
{
    puts("Usage: token-issuer-proxy [COMMAND] [--dev] [--SETTING VALUE]...\n"
         "\n"
         "Issues admin tokens, and waits for whatever it depends on.\n"
         "\n"
         "Commands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %s%s\n", commands[i].name, commands[i].help);
    puts("\n"
         "Options:\n"
         "  --dev       Fill in what is unset: a throwaway key, example metadata, 127.0.0.1:8080.\n"
         "  --help      Print this text.\n"
         "  --version   Print the version.\n"
         "\n"
         "Exit codes: 0 success, 1 a dependency, a check or a test failed, 2 bad settings or a bad file.\n"
         "\n"
         "Settings are flags or environment variables. A flag wins, and empty means unset.\n"
         "Each VAULT_ variable has a BAO_ twin, which wins over it. Durations read 500ms, 10s, 1h30m.\n"
         "HTTP_PROXY, HTTPS_PROXY, NO_PROXY, SSL_CERT_FILE and SSL_CERT_DIR work as in Go programs.\n");
    settings_write_help(stdout);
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

static enum exit_code run_command_line(char *const *arguments)
{
    CLEANUP(settings_free) struct settings settings = { 0 };
    OWNED_STRINGS rest = { 0 };
    settings_read(&settings, arguments, &rest);
    configure_log(&settings);
    if (strings_contain(&rest, "--help") || strings_contain(&rest, "-h")) {
        write_help();
        return EXIT_CLEAN;
    }
    if (strings_contain(&rest, "--version")) {
        puts("token-issuer-proxy " VERSION);
        return EXIT_CLEAN;
    }
    for (size_t i = 0; rest.count > 0 && i < COUNT_OF(commands); i++)
        if (same_string(rest.items[0], commands[i].name))
            return commands[i].run(&settings, &(struct strings){ rest.items + 1, rest.count - 1 });
    return commands[0].run(&settings, &rest);
}

static void log_libevent(int severity, const char *message)
{
    LOG(severity >= EVENT_LOG_WARN ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "libevent",
        LOG_STRING("error", message));
}

/* Forbids core dumps, and makes the libraries wipe what they free. */
static void prepare_process(void)
{
    /* The limit alone does not stop a dump that the kernel pipes to a program. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    prctl(PR_SET_DUMPABLE, 0);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN); /* a log that has reached its size limit is an error like any other */

    /* Else a caller's socket could become standard error. Writes to these fail, as they would have. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd)
            exit(EXIT_FAILURE);

    /* Tokens pass through the buffers of both. */
    event_set_mem_functions(malloc, memory_resize, memory_free);
    event_set_log_callback(log_libevent);
    if (curl_global_init_mem(CURL_GLOBAL_DEFAULT, malloc, memory_free, memory_resize, strdup, calloc) !=
        CURLE_OK) {
        log_write(LOG_LEVEL_ERROR, "libcurl cannot start; check the OpenSSL configuration", NULL);
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    prepare_process();
    enum exit_code code = run_command_line(argv + (argc > 0));
    curl_global_cleanup();
    libevent_global_shutdown();
    return (int)code;
}
