#include "cli/app_traffic.h"

#include "config/app_probe_list.h"
#include "config/forward_list.h"
#include "config/modes.h"

void app_traffic_add_forwards(struct app_traffic *app, const struct strings *known_audiences)
{
    struct settings *settings = app->settings;
    OWNED_FORWARD_LIST list = { .count = 0 };
    struct error error;
    if (!settings_forward(settings) || settings->values[SETTING_FORWARDS].rejected ||
        !forward_list_parse(SETTING_TEXT(settings, FORWARDS), &list, &error))
        return;
    app->forwards =
        forwards_new(app->issuance, settings_backoff(settings), SETTING_TEXT(settings, OAUTH_CA_FILE));
    app->forward_count = list.count;
    for (size_t i = 0; i < list.count; i++)
        if (!forwards_add(app->forwards, &list.items[i], known_audiences, &error))
            settings_reject(settings, SETTING_FORWARDS, "[%zu]: %s", i, error.text);
}

static void find_guard_addresses(struct app_traffic *app)
{
    struct settings *settings = app->settings;
    struct address_list list = { .count = 0 };
    struct error error;
    if (!settings_guard(settings) || !read_addresses(SETTING_TEXT(settings, GUARD_ADDR), &list, &error))
        return;
    memcpy(app->guard_addresses, list.items, sizeof list.items);
    app->guard_address_count = list.count;
    if (SETTING_NUMBER(settings, GUARD_LINK_LOCAL) &&
        !address_add_link_local(app->guard_addresses, &app->guard_address_count,
                                COUNT_OF(app->guard_addresses), &error))
        settings_reject(settings, SETTING_GUARD_LINK_LOCAL, "%s", error.text);
}

void app_traffic_prepare(struct app_traffic *app)
{
    const struct settings *settings = app->settings;
    find_guard_addresses(app);
    OWNED_APP_PROBE_LIST list = { .count = 0 };
    if (!SETTING_GIVEN(settings, APP_PROBES) ||
        !app_probe_list_parse(SETTING_TEXT(settings, APP_PROBES), &list, &(struct error){ "" }))
        return;
    struct address_text pod = { "localhost" };
    if (app->guard_address_count > 0) { /* the kubelet asks a pod's first address */
        pod = address_format(&app->guard_addresses[0]);
        *strrchr(pod.text, ':') = '\0';
    }
    app->app_probes =
        app_probes_new(app->issuance->loop, &list, pod.text, SETTING_TEXT(settings, GUARD_HOST));
}

static void add_guard(struct app_traffic *app, struct connections *connections, unsigned max_connections)
{
    struct settings *settings = app->settings;
    if (!settings_guard(settings))
        return;
    struct guard_options options = { .service = SETTING_TEXT(settings, GUARD_SERVICE),
                                     .issuer_url = SETTING_TEXT(settings, ISSUER_URL),
                                     .identity_file = SETTING_TEXT(settings, OAUTH_IDENTITY_FILE),
                                     .ca_file = SETTING_TEXT(settings, OAUTH_CA_FILE),
                                     .backoff = settings_backoff(settings),
                                     .addresses = app->guard_addresses,
                                     .address_count = app->guard_address_count,
                                     .max_connections = max_connections,
                                     .upstream = SETTING_TEXT(settings, GUARD_UPSTREAM),
                                     .host = SETTING_TEXT(settings, GUARD_HOST),
                                     .logs_all = SETTING_NUMBER(settings, GUARD_LOG) == LOG_EVERY_REQUEST };
    struct error error;
    app->guard = guard_new(app->issuance->loop, connections, &options, &error);
    if (!app->guard) /* the signer has read the CAs already, so a listener is the likely cause */
        settings_reject(settings, connections ? SETTING_GUARD_ADDR : SETTING_GUARD_SERVICE, "%s", error.text);
}

void app_traffic_add_idle_guard(struct app_traffic *app)
{
    add_guard(app, NULL, 0);
}

size_t app_traffic_count_listeners(const struct app_traffic *app)
{
    return app->guard_address_count + app->forward_count;
}

void app_traffic_listen(struct app_traffic *app, struct connections *connections, unsigned max_connections)
{
    struct error error;
    add_guard(app, connections, max_connections);
    if (app->forwards && !forwards_listen(app->forwards, connections, max_connections, &error))
        settings_reject(app->settings, SETTING_FORWARDS, "%s", error.text);
}

void app_traffic_write_metrics(const void *app, struct text *out)
{
    const struct app_traffic *traffic = app;
    if (traffic->guard)
        guard_write_metrics(traffic->guard, out);
    forwards_write_metrics(traffic->forwards, out);
}
