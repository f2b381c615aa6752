#include "cli/lifecycle.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>

#include "api/health.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/time_text.h"
#include "base/timer.h"
#include "probes/notify.h"

enum { DRAIN_POLL_MS = 10, RETURN_MEMORY_MS = 1000 };

struct lifecycle {
    struct api *api;
    struct event_base *base;
    struct lifecycle_options options;
    struct fatal *fatal;
    bool ready;
    struct text status; /* as last told to systemd */
    struct event *startup_timer;
    struct event *stop_timer;
    int64_t drain_deadline; /* 0 until the delay is over */
};

static void tell_systemd(const char *message)
{
    if (!notify_service_manager(message))
        LOG(LOG_LEVEL_WARN, "cannot notify systemd", LOG_STRING("error", strerror(errno)));
}

static void end_fatally(struct lifecycle *lifecycle, const char *message, const char *cause)
{
    lifecycle->fatal->message = message;
    error_set(&lifecycle->fatal->error, "%s", cause);
    OWNED_STRING status = string_format("STATUS=%s: %s", message, lifecycle->fatal->error.text);
    tell_systemd(status);
    event_base_loopbreak(lifecycle->base);
}

static void report_readiness(struct lifecycle *lifecycle)
{
    struct health health;
    bool ready = health_assess(lifecycle->api, &health);
    OWNED_TEXT awaited = { 0 };
    health_write_awaited(&health, &awaited);
    if (ready != lifecycle->ready)
        LOG(ready ? LOG_LEVEL_INFO : LOG_LEVEL_WARN, ready ? "ready" : "not ready",
            LOG_STRING("cause", awaited.data));
    lifecycle->ready = ready;
    if (ready)
        event_del(lifecycle->startup_timer);

    OWNED_STRING status =
        ready ? string_copy("READY=1\nSTATUS=ready") : string_format("STATUS=waiting for %s", awaited.data);
    if (same_string(status, lifecycle->status.data))
        return;
    text_truncate(&lifecycle->status, 0);
    text_add(&lifecycle->status, status);
    tell_systemd(status);
}

static void on_change(void *arg)
{
    struct lifecycle *lifecycle = arg;
    if (lifecycle->fatal->message || lifecycle->api->stopping)
        return;
    const struct dependency *dependency;
    TAILQ_FOREACH(dependency, &lifecycle->api->loop->dependencies, link) {
        if (dependency->machine.failed) {
            lifecycle->fatal->dependency = string_copy(dependency->name);
            lifecycle->fatal->attempts = dependency->machine.attempts;
            end_fatally(lifecycle, "dependency failed for good", dependency->machine.error);
            return;
        }
    }
    report_readiness(lifecycle);
}

static void on_startup_timeout(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct lifecycle *lifecycle = arg;
    struct health health;
    health_assess(lifecycle->api, &health);
    OWNED_TEXT awaited = { 0 };
    health_write_awaited(&health, &awaited);
    end_fatally(lifecycle, "not ready within STARTUP_TIMEOUT", text_string(&awaited));
}

static void on_stop_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct lifecycle *lifecycle = arg;
    struct server *server = lifecycle->api->servers[0];
    if (!lifecycle->drain_deadline) {
        lifecycle->drain_deadline = clock_monotonic_ms() + lifecycle->options.shutdown_timeout_ms;
        server_stop_listening(server);
    }
    unsigned open = server_counts(server)->open;
    if (open > 0 && clock_monotonic_ms() < lifecycle->drain_deadline) {
        timer_start(lifecycle->stop_timer, DRAIN_POLL_MS);
        return;
    }
    if (open > 0)
        LOG(LOG_LEVEL_WARN, "SHUTDOWN_TIMEOUT is over", LOG_NUMBER("connections", open));
    event_base_loopbreak(lifecycle->base);
}

/* glibc would keep all that a burst, or the parse of a trust file, once needed. */
static void return_memory(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events, (void)arg;
    malloc_trim(0);
}

static void on_signal(evutil_socket_t number, short events, void *arg)
{
    (void)events;
    struct lifecycle *lifecycle = arg;
    if (number == SIGHUP) {
        watcher_reload_all(lifecycle->api->loop->watcher);
    } else if (lifecycle->api->stopping) { /* asked twice: now */
        lifecycle->drain_deadline = 0;
        event_base_loopbreak(lifecycle->base);
    } else {
        LOG(LOG_LEVEL_INFO, "stopping",
            LOG_STRING("delay", duration_format(lifecycle->options.shutdown_delay_ms).text));
        lifecycle->api->stopping = true;
        tell_systemd("STOPPING=1\nSTATUS=stopping");
        server_end_keep_alive(lifecycle->api->servers[0]); /* so that clients move on during the delay */
        event_del(lifecycle->startup_timer);
        timer_start(lifecycle->stop_timer, lifecycle->options.shutdown_delay_ms);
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

int64_t lifecycle_run(struct api *api, const struct lifecycle_options *options, struct fatal *fatal)
{
    struct event_base *base = api->loop->base;
    struct lifecycle lifecycle = { .api = api, .base = base, .options = *options, .fatal = fatal };
    lifecycle.startup_timer = must_have(evtimer_new(base, on_startup_timeout, &lifecycle));
    lifecycle.stop_timer = must_have(evtimer_new(base, on_stop_timer, &lifecycle));
    if (options->startup_timeout_ms > 0)
        timer_start(lifecycle.startup_timer, options->startup_timeout_ms);
    struct event *memory_timer = must_have(event_new(base, -1, EV_PERSIST, return_memory, NULL));
    timer_start(memory_timer, RETURN_MEMORY_MS);
    struct event *signals[COUNT_OF(signal_numbers)];
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signals[i] = must_have(evsignal_new(base, signal_numbers[i], on_signal, &lifecycle));
        event_add(signals[i], NULL);
    }
    api->loop->on_change = on_change;
    api->loop->arg = &lifecycle;

    lifecycle_hold_signals(false);
    event_base_dispatch(base);
    lifecycle_hold_signals(true);

    api->loop->on_change = NULL;
    api->loop->arg = NULL;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        event_free(signals[i]);
    event_free(lifecycle.startup_timer);
    event_free(lifecycle.stop_timer);
    event_free(memory_timer);
    text_free(&lifecycle.status);
    return lifecycle.drain_deadline;
}
