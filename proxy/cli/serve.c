#include <sys/resource.h>
#include <unistd.h>

#include "api/routes.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/app.h"
#include "cli/commands.h"
#include "cli/lifecycle.h"
#include "config/setting_parsers.h"
#include "config/validate.h"
#include "net/url.h"
#include "probes/notify.h"

enum { SPARE_DESCRIPTORS = 1024 }; /* for fetches and files */
enum { LEAST_LOG_WAIT_MS = 1000 };

static struct grant anonymous_grant_of(const struct settings *settings)
{
    struct grant grant = { .ttl_s = SETTING_NUMBER(settings, TOKEN_TTL) / 1000 };
    strings_add_split(&grant.scopes, SETTING_TEXT(settings, TOKEN_SCOPES), SCOPE_SEPARATORS);
    if (settings_signer(settings) == SIGNER_PLUGIN)
        grant.role = string_copy(SETTING_TEXT(settings, ROLE));
    return grant;
}

/* So that callers can never take the descriptors that fetches and reloads need. */
static unsigned affordable_connections(const struct settings *settings)
{
    rlim_t wanted = (rlim_t)SETTING_NUMBER(settings, MAX_CONNECTIONS);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return (unsigned)wanted;
    struct rlimit raised = { limit.rlim_max, limit.rlim_max };
    rlim_t descriptors = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
    rlim_t spare = descriptors / 2 < SPARE_DESCRIPTORS ? descriptors / 2 : SPARE_DESCRIPTORS;
    rlim_t each = (descriptors - spare) / (SETTING_GIVEN(settings, PROBE_ADDR) ? 2 : 1);
    if (each >= wanted)
        return (unsigned)wanted;
    LOG(LOG_LEVEL_WARN, "MAX_CONNECTIONS is lowered to fit the descriptor limit",
        LOG_NUMBER("connections", each), LOG_NUMBER("descriptors", descriptors));
    return (unsigned)each;
}

static struct server *listen_on(struct app *app, struct connections *connections, enum setting_id id,
                                struct server_options options)
{
    struct settings *settings = app->settings;
    struct error error;
    struct server *server = NULL;
    if (address_parse(settings->values[id].text, &options.address, &error))
        server = server_new(&app->loop, connections, &options, &error);
    if (!server)
        settings_add_error(settings, setting_table[id].name, "%s", error.text);
    return server;
}

static void open_listeners(struct app *app, struct connections *connections, struct api *api)
{
    const struct settings *settings = app->settings;
    unsigned limit = affordable_connections(settings);
    api->servers[0] = listen_on(app, connections, SETTING_LISTEN_ADDR,
                                (struct server_options){ .name = "main",
                                                         .max_connections = limit,
                                                         .tls = app_listener_tls(settings),
                                                         .handle = routes_handle_main,
                                                         .arg = api });
    if (SETTING_GIVEN(settings, PROBE_ADDR))
        api->servers[1] = listen_on(
            app, connections, SETTING_PROBE_ADDR,
            (struct server_options){
                .name = "probe", .max_connections = limit, .handle = routes_handle_probes, .arg = api });
}

/* Only --dev and the plugin signer may leave TOKEN_ISSUER unset. */
static char *issuer_of(const struct settings *settings, const struct server *server)
{
    if (SETTING_GIVEN(settings, TOKEN_ISSUER))
        return string_copy(SETTING_TEXT(settings, TOKEN_ISSUER));
    struct address local = address_for_local_client(server_address(server));
    return string_format("%s://%s", SETTING_GIVEN(settings, TLS_CERT_FILE) ? "https" : "http",
                         address_format(&local).text);
}

static void warn_of_openness(const struct settings *settings)
{
    if (settings->dev)
        log_write(LOG_LEVEL_WARN, "--dev is on: not for production", NULL);
    if (settings_admit_anonymous(settings) && !settings_listen_on_loopback(settings) &&
        !SETTING_GIVEN(settings, TLS_CLIENT_CA_FILE))
        log_write(LOG_LEVEL_WARN,
                  "callers may be anonymous: anyone who can reach LISTEN_ADDR gets an admin token; "
                  "restrict the network, or set TRUST_FILE and not ALLOW_ANONYMOUS",
                  NULL);
}

static void announce_change(void *loop)
{
    loop_announce_change(loop);
}

/* Returns the time until which the stop may still wait. */
static int64_t serve(struct app *app, struct api *api, struct fatal *fatal)
{
    const struct settings *settings = app->settings;
    CLEANUP(grant_free) struct grant anonymous_grant = anonymous_grant_of(settings);
    OWNED_STRING issuer = issuer_of(settings, api->servers[0]);
    int64_t rate = SETTING_NUMBER(settings, RATE_LIMIT);
    api->loop = &app->loop;
    api->metadata = app->metadata;
    api->signer = app->signer;
    api->trust = app->trust;
    api->rate_limit = rate > 0 ? rate_limit_new(rate) : NULL;
    api->issuer = issuer;
    OWNED_STRING issuer_path = url_path(issuer);
    api->issuer_path = issuer_path;
    api->anonymous_subject = SETTING_TEXT(settings, TOKEN_SUBJECT);
    api->anonymous_grant = &anonymous_grant;
    api->admits_anonymous = settings_admit_anonymous(settings);
    api->on_loopback = settings_listen_on_loopback(settings);
    warn_of_openness(settings);

    struct lifecycle_options options = { SETTING_NUMBER(settings, STARTUP_TIMEOUT),
                                         SETTING_NUMBER(settings, SHUTDOWN_DELAY),
                                         SETTING_NUMBER(settings, SHUTDOWN_TIMEOUT) };
    log_queue_attach(app->loop.base, announce_change, &app->loop);
    int64_t deadline = lifecycle_run(api, &options, fatal);

    /* Closing the dependencies answers what still waits on them, and the loop then writes those answers. */
    api->closed = true;
    for (size_t i = 0; i < LISTENER_COUNT && api->servers[i]; i++) {
        server_end_keep_alive(api->servers[i]);
        server_stop_listening(api->servers[i]);
    }
    app_close(app);
    scheduler_flush(app->loop.scheduler);
    log_queue_detach();
    event_base_loop(app->loop.base, EVLOOP_NONBLOCK);
    rate_limit_free(api->rate_limit);
    if (api->jwks)
        evbuffer_free(api->jwks);
    api->anonymous_grant = NULL;
    return deadline;
}

/* The cause comes last, where `kubectl describe` shows it. */
static enum exit_code log_the_end(const struct settings *settings, const struct fatal *fatal)
{
    for (size_t i = 0; i < settings->errors.count; i++)
        LOG(LOG_LEVEL_ERROR, "bad setting", LOG_STRING("error", settings->errors.items[i]));
    if (settings->errors.count > 0)
        return EXIT_BAD_SETTINGS;
    if (!fatal->message) {
        LOG(LOG_LEVEL_INFO, "stopped",
            { .name = "log_lines_dropped",
              .number = (int64_t)log_queue_dropped(),
              .is_number = log_queue_dropped() > 0 });
        return EXIT_CLEAN;
    }
    LOG(LOG_LEVEL_ERROR, fatal->message, LOG_STRING("dependency", fatal->dependency),
        { .name = "attempt", .number = fatal->attempts, .is_number = fatal->attempts > 0 },
        LOG_STRING("error", fatal->error.text));
    return EXIT_FAILED;
}

/* Said wherever there is still a chance that it is heard. */
static void report_lost_lines(size_t unwritten)
{
    OWNED_STRING message =
        string_format("%llu log lines were lost, since standard error could not be written",
                      (unsigned long long)(unwritten + log_queue_dropped()));
    OWNED_STRING line = string_format("token-issuer-proxy: %s\n", message);
    OWNED_STRING status = string_join("STATUS=", message);
    write_without_waiting(STDOUT_FILENO, line);
    (void)notify_service_manager(status);
}

enum exit_code command_serve(struct settings *settings, const struct strings *arguments)
{
    lifecycle_hold_signals(true);
    struct app app = { 0 };
    struct api api = { 0 };
    struct fatal fatal = { 0 };
    refuse_arguments(settings, arguments);
    app_begin(&app, settings);
    app_add_all(&app);
    for (size_t i = 0; i < settings->warnings.count; i++)
        LOG(LOG_LEVEL_WARN, "doubtful setting", LOG_STRING("warning", settings->warnings.items[i]));
    struct connections *connections = connections_new(&app.loop);
    if (settings->errors.count == 0)
        open_listeners(&app, connections, &api);
    int64_t deadline = settings->errors.count == 0 ? serve(&app, &api, &fatal) : 0;
    for (size_t i = 0; i < LISTENER_COUNT; i++)
        server_free(api.servers[i]);
    connections_free(connections);
    app_log_out(&app, deadline);
    app_end(&app);

    int64_t earliest = clock_monotonic_ms() + LEAST_LOG_WAIT_MS;
    deadline = deadline > earliest ? deadline : earliest;
    log_queue_drain(deadline); /* first, so that there is room for the last lines */
    enum exit_code code = log_the_end(settings, &fatal);
    memory_free(fatal.dependency);
    size_t unwritten = log_queue_drain(deadline);
    if (unwritten > 0)
        report_lost_lines(unwritten);
    return unwritten > 0 && code == EXIT_CLEAN ? EXIT_FAILED : code;
}
