#include <sys/param.h>
#include <sys/resource.h>

#include "api/api.h"
#include "base/log.h"
#include "cli/lifecycle.h"
#include "config/modes.h"

enum { SPARE_DESCRIPTORS = 1024 }; /* for fetches and files */

/* So that callers can never take the descriptors that fetches and reloads need. */
static unsigned affordable_connections(const struct app *app)
{
    const struct settings *settings = app->settings;
    rlim_t wanted = (rlim_t)SETTING_NUMBER(settings, MAX_CONNECTIONS);
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return (unsigned)wanted;
    struct rlimit raised = { limit.rlim_max, limit.rlim_max };
    rlim_t descriptors = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? limit.rlim_max : limit.rlim_cur;
    rlim_t spare = descriptors / 2 < SPARE_DESCRIPTORS ? descriptors / 2 : SPARE_DESCRIPTORS;
    /* A relayed connection has a second one, to its upstream. */
    rlim_t shares = 2 * app_traffic_count_listeners(&app->traffic) + settings_listen(settings) +
                    settings_listen_securely(settings) + SETTING_GIVEN(settings, PROBE_ADDR);
    rlim_t each = MAX((descriptors - spare) / MAX(shares, 1), 1);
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
        server = server_new(connections, &options, &error);
    if (!server)
        settings_add_error(settings, setting_table[id].name, "%s", error.text);
    return server;
}

static void open_listeners(struct app *app, struct connections *connections, struct api *api)
{
    const struct settings *settings = app->settings;
    unsigned limit = affordable_connections(app);
    if (settings_listen(settings))
        api->servers[LISTENER_MAIN] = listen_on(app, connections, SETTING_LISTEN_ADDR,
                                                (struct server_options){ .name = "main",
                                                                         .max_connections = limit,
                                                                         .tls = app_listener_tls(settings),
                                                                         .protocol = &request_protocol,
                                                                         .arg = &api->handler });
    if (settings_listen_securely(settings))
        api->servers[LISTENER_SECURE] =
            listen_on(app, connections, SETTING_SECURE_ADDR,
                      (struct server_options){ .name = "secure",
                                               .max_connections = limit,
                                               .certificate = listener_certificate_kept(app->certificate),
                                               .protocol = &request_protocol,
                                               .arg = &api->handler });
    if (SETTING_GIVEN(settings, PROBE_ADDR) && !settings->once)
        api->servers[LISTENER_PROBE] = listen_on(app, connections, SETTING_PROBE_ADDR,
                                                 (struct server_options){ .name = "probe",
                                                                          .max_connections = limit,
                                                                          .protocol = &request_protocol,
                                                                          .arg = &api->handler });
    app_traffic_listen(&app->traffic, connections, limit);
}

/* Only --dev, and signers that write their own claims, may leave TOKEN_ISSUER unset. */
static char *local_issuer(const struct server *server)
{
    struct address local = address_for_local_client(&server->options.address);
    bool tls = server->options.tls.certificate_file || server->options.certificate;
    return string_format("%s://%s", tls ? "https" : "http", address_format(&local).text);
}

static void warn_of_openness(const struct settings *settings)
{
    if (settings_listen(settings) && settings_admit_anonymous(settings) &&
        !settings_listen_on_loopback(settings) && !SETTING_GIVEN(settings, TLS_CLIENT_CA_FILE))
        log_write(LOG_LEVEL_WARN,
                  settings_signer(settings)->takes_request
                      ? "callers may be anonymous: anyone who can reach LISTEN_ADDR gets a token for our "
                        "identity; restrict the network, or listen on 127.0.0.1"
                      : "callers may be anonymous: anyone who can reach LISTEN_ADDR gets an admin token; "
                        "restrict the network, or set TRUST_FILE and not ALLOW_ANONYMOUS",
                  NULL);
}

static void serve(struct app *app, struct api *api, struct lifecycle *lifecycle)
{
    const struct settings *settings = app->settings;
    const struct server *first = api->servers[settings_listen(settings) ? LISTENER_MAIN : LISTENER_SECURE];
    OWNED_STRING issuer = first && !SETTING_GIVEN(settings, TOKEN_ISSUER) ? local_issuer(first) : NULL;
    if (issuer)
        app->issuance.defaults.issuer = issuer;
    if (SETTING_NUMBER(settings, RATE_LIMIT) > 0)
        app->issuance.rate_limit = rate_limit_new(SETTING_NUMBER(settings, RATE_LIMIT));
    api->admits_anonymous = settings_admit_anonymous(settings);
    api->on_loopback = settings_listen_on_loopback(settings);
    api->app_probes = app->traffic.app_probes;
    api->inject_image = SETTING_TEXT(settings, INJECT_IMAGE);
    api->inject_issuer_url = SETTING_TEXT(settings, INJECT_ISSUER_URL);
    api->inject_check_setting = setting_check_variable;
    api_open(api);
    warn_of_openness(settings);
    lifecycle->probes = api->servers[LISTENER_PROBE];
    lifecycle_run(lifecycle);

    struct server *server;
    LIST_FOREACH(server, &lifecycle->connections->servers, link) {
        server->ends_keep_alive = true;
        server_stop_listening(server);
    }
    lifecycle_close(lifecycle);
    app->issuance.defaults.issuer = NULL;
}

static enum exit_code run(struct settings *settings, const struct strings *arguments)
{
    lifecycle_hold_signals(true);
    struct app app = { 0 };
    struct api api = { .issuance = &app.issuance,
                       .write_other_metrics = app_traffic_write_metrics,
                       .other = &app.traffic };
    struct connections connections;
    struct lifecycle lifecycle = { .app = &app, .connections = &connections };
    settings->once = settings_take_switch(settings, arguments, "--once");
    app_begin(&app, settings);
    bool mistyped_command = arguments->count > 0 && arguments->items[0][0] != '-';
    if (!mistyped_command) /* the errors of serving would bury that one */
        app_add_all(&app);
    app_log_warnings(&app);
    connections_init(&connections, &app.loop);
    if (settings->errors.count == 0)
        app_traffic_prepare(&app.traffic);
    if (settings->errors.count == 0)
        open_listeners(&app, &connections, &api);
    if (settings->errors.count == 0)
        serve(&app, &api, &lifecycle);
    app_close(&app); /* first, since the guard frees its own listeners */
    while (!LIST_EMPTY(&connections.servers))
        server_free(LIST_FIRST(&connections.servers));
    connections_destroy(&connections);
    api_close(&api);
    return lifecycle_end(&lifecycle);
}

const struct command serve_command = {
    .name = "serve",
    .arguments = "[--once] [--dev] [--SETTING VALUE]...",
    .summary = "Serve tokens, gates, a guard and forwards, and keep token files. This is the default.",
    .help = "An issuer needs a signer, TOKEN_ISSUER and TOKEN_AUDIENCE, and a TRUST_FILE unless it\n"
            "listens on loopback. A keyless sidecar needs ISSUER_URL or OAUTH_TOKEN_URL, and\n"
            "OAUTH_IDENTITY_FILE. Give it GUARD_SERVICE, FORWARDS, or a LISTEN_ADDR on loopback or none.\n"
            "\n"
            "  --once   Write the token files and exit, without listening.\n"
            "  --dev    Fill in what is unset, with a throwaway key.\n"
            "\n"
            "It exits 0 after SIGTERM, 1 if a dependency fails for good, and 2 for a\n"
            "configuration error.\n"
            "\n"
            "Example:\n"
            "  token-issuer-proxy serve --listen-addr 127.0.0.1:8080 --key-store keys.json \\\n"
            "    --token-issuer http://127.0.0.1:8080 --token-audience api",
    .settings = (const enum setting_id[]){ SETTING_LISTEN_ADDR, SETTING_TRUST_FILE, SETTING_TOKEN_ISSUER,
                                           SETTING_TOKEN_AUDIENCE, SETTING_KEY_STORE, SETTING_CA_STORE,
                                           SETTING_SECURE_ADDR, SETTING_SECURE_NAMES, SETTING_ISSUER_URL,
                                           SETTING_OAUTH_TOKEN_URL, SETTING_OAUTH_IDENTITY_FILE,
                                           SETTING_TOKEN_FILE, SETTING_GUARD_SERVICE, SETTING_GUARD_ADDR,
                                           SETTING_GUARD_UPSTREAM, SETTING_FORWARDS, SETTING_COUNT },
    .run = run,
};
