#include "cli/process.h"

#include <curl/curl.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"

static void log_libevent(int severity, const char *message)
{
    LOG(severity >= EVENT_LOG_WARN ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, "libevent",
        LOG_STRING("error", message));
}

void process_begin(void)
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

void process_end(void)
{
    curl_global_cleanup();
    libevent_global_shutdown();
}
