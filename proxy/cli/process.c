#include "cli/process.h"

#include <curl/curl.h>
#include <event2/event.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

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
