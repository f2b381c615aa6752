#include <curl/curl.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "cli/help.h"

/* The first is the default. */
static const struct command *const commands[] = { &serve_command,   &token_command, &check_command,
                                                  &explain_command, &test_command,  &rotate_command,
                                                  &probe_command };

static const struct command *find_command(const struct strings *arguments, size_t at)
{
    for (size_t i = 0; at < arguments->count && i < COUNT_OF(commands); i++)
        if (same_string(arguments->items[at], commands[i]->name))
            return commands[i];
    return NULL;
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
    bool says_help = rest.count > 0 && same_string(rest.items[0], "help");
    const struct command *command = find_command(&rest, says_help ? 1 : 0);
    if (says_help || strings_contain(&rest, "--help") || strings_contain(&rest, "-h")) {
        if (command)
            help_write_command(command);
        else
            help_write(commands, COUNT_OF(commands));
        return EXIT_CLEAN;
    }
    if (strings_contain(&rest, "--version")) {
        puts("token-issuer-proxy " VERSION);
        return EXIT_CLEAN;
    }
    if ((command && command != &serve_command) || strings_contain(&rest, "--once"))
        file_allow_pipes(SETTING_NUMBER(&settings, STARTUP_TIMEOUT));
    if (command)
        return command->run(&settings, &(struct strings){ rest.items + 1, rest.count - 1 });
    return commands[0]->run(&settings, &rest);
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
    if (!json_library_frees()) {
        LOG(LOG_LEVEL_ERROR,
            "this json-c does not free memory; install another version, or build it without NDEBUG",
            LOG_STRING("version", json_c_version()));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    prepare_process();
    enum exit_code code = run_command_line(argv + (argc > 0));
    file_forget_pipes();
    curl_global_cleanup();
    libevent_global_shutdown();
    return (int)code;
}
