#include "cli/lifecycle.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "config/modes.h"
#include "loop/health.h"
#include "probes/notify.h"

enum { ONE_TOKEN_TIMEOUT_MS = 30000, DRAIN_POLL_MS = 10, LEAST_LOG_WAIT_MS = 1000 };

static void tell_systemd(const char *message)
{
    if (!notify_service_manager(message))
        LOG(LOG_LEVEL_WARN, "cannot notify systemd", LOG_STRING("error", strerror(errno)));
}

static void end_fatally(struct lifecycle *lifecycle, const char *message, const char *cause)
{
    lifecycle->fatal = message;
    error_set(&lifecycle->cause, "%s", cause);
    OWNED_STRING status = string_format("STATUS=%s: %s", message, lifecycle->cause.text);
    tell_systemd(status);
    event_base_loopbreak(lifecycle->app->loop.base);
}

static void report_readiness(struct lifecycle *lifecycle)
{
    OWNED_TEXT awaited = { 0 };
    bool ready = health_write_awaited(&lifecycle->app->loop, &awaited);
    if (ready != lifecycle->ready)
        LOG(ready ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, ready ? "ready" : "not ready",
            LOG_STRING("cause", awaited.data));
    lifecycle->ready = ready;
    if (ready)
        event_del(lifecycle->startup_timer);

    OWNED_STRING status =
        ready ? string_copy("READY=1\nSTATUS=ready") : string_format("STATUS=waiting for %s", awaited.data);
    if (!same_string(status, lifecycle->status))
        tell_systemd(status);
    memory_free(lifecycle->status);
    lifecycle->status = string_copy(status);
}

/* A pipe is read once, so no retry can mend what it gave. */
static bool blames_pipe(const struct settings *settings, const char *cause)
{
    static const struct {
        enum setting_id id;
        bool is_token;
    } inputs[] = { { SETTING_OAUTH_IDENTITY_FILE, true },
                   { SETTING_VAULT_TOKEN_FILE, true },
                   { SETTING_VAULT_AUTH_JWT_FILE, true },
                   { SETTING_OAUTH_CLIENT_SECRET_FILE, false },
                   { SETTING_SERVICE_METADATA_FILE, false } };
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        const char *path = settings->values[inputs[i].id].text;
        if (!path || !strstr(cause, path) || !file_is_pipe(path))
            continue;
        OWNED_TEXT given = { 0 };
        (void)!file_read(path, FILE_MAX_SIZE, &given, &(struct error){ "" });
        text_trim(&given);
        const char *text = text_string(&given);
        if (!*text || (inputs[i].is_token &&
                       (given.length > FILE_MAX_TOKEN_SIZE || !is_visible_word(text) || is_quoted(text))))
            return true;
    }
    return false;
}

static void on_change(void *arg)
{
    struct lifecycle *lifecycle = arg;
    if (lifecycle->fatal || lifecycle->app->loop.stopping)
        return;
    /* Someone is waiting for the token command, and nobody is mending what refuses it. */
    const struct settings *settings = lifecycle->app->settings;
    bool impatient = settings->one_token && !SETTING_GIVEN(settings, STARTUP_TIMEOUT);
    const struct dependency *dependency;
    TAILQ_FOREACH(dependency, &lifecycle->app->loop.dependencies, link) {
        bool lacking = dependency->gates_readiness && !dependency->machine.resolved;
        bool hopeless = (impatient && dependency->outcomes[OUTCOME_FIXABLE] > 0) ||
                        (settings_one_shot(settings) && blames_pipe(settings, dependency->machine.error));
        if (dependency->machine.failed || (lacking && hopeless)) {
            lifecycle->failed_dependency = string_copy(dependency->name);
            lifecycle->attempts = dependency->machine.attempts;
            end_fatally(lifecycle, "dependency failed for good", dependency->machine.error);
            return;
        }
    }
    if (!settings_one_shot(lifecycle->app->settings))
        report_readiness(lifecycle);
    else if (token_files_written(lifecycle->app->files))
        event_base_loopbreak(lifecycle->app->loop.base);
}

static void on_startup_timeout(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct lifecycle *lifecycle = arg;
    OWNED_TEXT awaited = { 0 };
    /* It may have become ready earlier in this turn, which on_change() has yet to hear. */
    if (!health_write_awaited(&lifecycle->app->loop, &awaited))
        end_fatally(lifecycle, "not ready within STARTUP_TIMEOUT", awaited.data);
}

static bool is_guards(const struct server *server)
{
    return same_string(server->options.name, "guard");
}

/* Returns how many connections the guard's listeners have, or else the others. */
static unsigned wind_down(struct lifecycle *lifecycle, bool guards, bool stop_listening)
{
    if (!lifecycle->connections)
        return 0;
    unsigned open = 0;
    struct server *server;
    LIST_FOREACH(server, &lifecycle->connections->servers, link) {
        if (server == lifecycle->probes || is_guards(server) != guards)
            continue;
        server->ends_keep_alive = true;
        if (stop_listening)
            server_stop_listening(server);
        open += server->open;
    }
    return open;
}

static void on_stop_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct lifecycle *lifecycle = arg;
    if (!lifecycle->drain_deadline)
        lifecycle->drain_deadline =
            clock_monotonic_ms() + SETTING_NUMBER(lifecycle->app->settings, SHUTDOWN_TIMEOUT);
    if (lifecycle->connections)
        connections_drop_expired(lifecycle->connections);
    /* The guard drains first: to finish its requests, the application may need a forward or a token. */
    unsigned open = wind_down(lifecycle, true, true);
    open += wind_down(lifecycle, false, open == 0);
    if (open > 0 && clock_monotonic_ms() < lifecycle->drain_deadline) {
        timer_start(lifecycle->stop_timer, DRAIN_POLL_MS);
        return;
    }
    if (open > 0)
        LOG(LOG_LEVEL_WARN, "SHUTDOWN_TIMEOUT is over", LOG_NUMBER("connections", open));
    event_base_loopbreak(lifecycle->app->loop.base);
}

static void on_tick(void *arg)
{
    struct loop *loop = arg;
    dependencies_follow_clock(loop);
    if (loop->ticker.count % TICKS_A_SECOND == 0)
        malloc_trim(0); /* glibc would keep all that a burst, or the parse of a trust file, once needed */
}

static void on_signal(evutil_socket_t number, short events, void *arg)
{
    (void)events;
    struct lifecycle *lifecycle = arg;
    if (number == SIGHUP) {
        watcher_reload_all(lifecycle->app->loop.watcher);
    } else if (settings_one_shot(lifecycle->app->settings)) {
        end_fatally(lifecycle, "stopped before the token was written", strsignal(number));
    } else if (lifecycle->app->loop.stopping) { /* asked twice: now */
        lifecycle->drain_deadline = 0;
        event_base_loopbreak(lifecycle->app->loop.base);
    } else {
        LOG(LOG_LEVEL_INFO, "stopping",
            LOG_STRING("delay",
                       duration_format(SETTING_NUMBER(lifecycle->app->settings, SHUTDOWN_DELAY)).text));
        lifecycle->app->loop.stopping = true;
        tell_systemd("STOPPING=1\nSTATUS=stopping");
        wind_down(lifecycle, true, false); /* so that clients move on during the delay */
        wind_down(lifecycle, false, false);
        event_del(lifecycle->startup_timer);
        timer_start(lifecycle->stop_timer, SETTING_NUMBER(lifecycle->app->settings, SHUTDOWN_DELAY));
    }
}

static const int signal_numbers[] = { SIGTERM, SIGINT, SIGHUP };

void lifecycle_hold_signals(bool hold)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signal_numbers); i++)
        sigaddset(&set, signal_numbers[i]);
    pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

static void announce_change(void *loop)
{
    loop_announce(loop, CHANGE_STATE);
}

void lifecycle_run(struct lifecycle *lifecycle)
{
    struct loop *loop = &lifecycle->app->loop;
    lifecycle->startup_timer = must_have(evtimer_new(loop->base, on_startup_timeout, lifecycle));
    lifecycle->stop_timer = must_have(evtimer_new(loop->base, on_stop_timer, lifecycle));
    const struct settings *settings = lifecycle->app->settings;
    int64_t timeout_ms = settings->one_token && !SETTING_GIVEN(settings, STARTUP_TIMEOUT)
                             ? ONE_TOKEN_TIMEOUT_MS
                             : SETTING_NUMBER(settings, STARTUP_TIMEOUT);
    if (timeout_ms > 0)
        timer_start(lifecycle->startup_timer, timeout_ms);
    struct periodic tick;
    periodic_start(&loop->ticker, &tick, 1, on_tick, loop);
    struct event *signals[COUNT_OF(signal_numbers)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i] = must_have(evsignal_new(loop->base, signal_numbers[i], on_signal, lifecycle));
        event_add(signals[i], NULL);
    }
    struct subscriber subscriber = { .on_change = on_change, .arg = lifecycle };
    loop_subscribe(loop, &subscriber);
    log_queue_attach(loop->base, announce_change, loop);
    lifecycle_hold_signals(false);
    event_base_dispatch(loop->base);
    lifecycle_hold_signals(true);
    loop_unsubscribe(&subscriber);

    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(signals[i]);
    event_free(lifecycle->startup_timer);
    event_free(lifecycle->stop_timer);
    periodic_stop(&tick);
    string_release(&lifecycle->status);
}

void lifecycle_close(struct lifecycle *lifecycle)
{
    struct loop *loop = &lifecycle->app->loop;
    app_close(lifecycle->app);
    scheduler_flush(loop->scheduler);
    log_queue_detach();
    event_base_loop(loop->base, EVLOOP_NONBLOCK);
}

/* The cause comes last, where `kubectl describe` shows it. */
static enum exit_code log_the_end(const struct lifecycle *lifecycle)
{
    const struct settings *settings = lifecycle->app->settings;
    for (size_t i = 0; i < settings->errors.count; i++)
        LOG(LOG_LEVEL_ERROR, "bad setting", LOG_STRING("error", settings->errors.items[i]));
    if (settings->errors.count > 0)
        return EXIT_BAD_SETTINGS;
    if (!lifecycle->fatal) {
        LOG(settings_one_shot(lifecycle->app->settings) ? LOG_LEVEL_DEBUG : LOG_LEVEL_INFO, "stopped",
            { .name = "log_lines_dropped",
              .number = (int64_t)log_queue_dropped(),
              .is_number = log_queue_dropped() > 0 });
        return EXIT_CLEAN;
    }
    LOG(LOG_LEVEL_ERROR, lifecycle->fatal, LOG_STRING("dependency", lifecycle->failed_dependency),
        { .name = "attempt", .number = lifecycle->attempts, .is_number = lifecycle->attempts > 0 },
        LOG_STRING("error", lifecycle->cause.text));
    return EXIT_FAILED;
}

/* Said wherever there is still a chance that it is heard, and none that it is taken for a token. */
static void report_lost_lines(size_t unwritten)
{
    OWNED_STRING message =
        string_format("%llu log lines were lost, since standard error could not be written",
                      (unsigned long long)unwritten + log_queue_dropped());
    OWNED_STRING line = string_format("token-issuer-proxy: %s\n", message);
    OWNED_STRING status = string_join("STATUS=", message);
    write_without_waiting(STDOUT_FILENO, line);
    (void)notify_service_manager(status);
}

enum exit_code lifecycle_end(struct lifecycle *lifecycle)
{
    app_log_out(lifecycle->app, lifecycle->drain_deadline);
    app_end(lifecycle->app);
    int64_t earliest = clock_monotonic_ms() + LEAST_LOG_WAIT_MS;
    int64_t deadline = lifecycle->drain_deadline > earliest ? lifecycle->drain_deadline : earliest;
    log_queue_drain(deadline); /* first, so that there is room for the last lines */
    enum exit_code code = log_the_end(lifecycle);
    string_release(&lifecycle->failed_dependency);
    size_t unwritten = log_queue_drain(deadline);
    if (unwritten > 0 && !lifecycle->app->settings->one_token)
        report_lost_lines(unwritten);
    return unwritten > 0 && code == EXIT_CLEAN ? EXIT_FAILED : code;
}
