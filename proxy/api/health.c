/* The dependencies' state, as probes and people see it. */
#include "loop/health.h"

#include "api/api.h"
#include "base/clock.h"
#include "base/json_write.h"
#include "base/log.h"
#include "net/form.h"

void serve_liveness(const struct call *call)
{
    call_reply(call, 200, CONTENT_TEXT, "OK");
}

/* A pod's sidecar is signalled only once the application has exited. Its preStop hook comes here at the
 * start, so that callers leave their kept connections while the application still answers. */
void serve_drain(const struct call *call)
{
    const char *peer = request_peer(call->request);
    /* Not all of 127/8: Istio relays strangers from 127.0.0.6. */
    if (!same_string(peer, "127.0.0.1") && !same_string(peer, "::1")) {
        call_reply_error(call, 403, "access_denied",
                         "only 127.0.0.1 and ::1 may ask; run the command probe /drain");
        return;
    }
    struct server *server;
    LIST_FOREACH(server, &call->server->connections->servers, link) {
        if (!same_string(server->options.name, "guard") || server->ends_keep_alive)
            continue;
        server_drain(server);
        LOG(LOG_LEVEL_INFO, "draining", LOG_STRING("address", address_format(&server->options.address).text));
    }
    call_reply(call, 200, CONTENT_TEXT, "OK");
}

/* A name that we do not know excludes nothing. */
static void apply_exclusions(const struct form *query, struct health *health)
{
    OWNED_STRINGS values = { 0 };
    OWNED_STRINGS names = { 0 };
    form_values(query, "exclude", &values);
    for (size_t i = 0; i < values.count; i++)
        strings_add_split(&names, values.items[i], ", ");
    for (size_t i = 0; i < health->count; i++)
        health->checks[i].excluded = strings_contain(&names, health->checks[i].name);
}

void serve_readiness(const struct call *call)
{
    OWNED_FORM query = { 0 };
    struct error error;
    if (!form_parse(request_query(call->request), &query, &error)) {
        call_reply_error(call, 400, "invalid_request", error.text);
        return;
    }
    struct health health;
    health_assess(call->api->issuance->loop, &health);
    apply_exclusions(&query, &health);
    for (size_t i = 0; i < health.of_dependencies && call_hides_addresses(call); i++)
        if (health.checks[i].cause)
            health.checks[i].cause = "ask the probe listener why";

    OWNED_STRING body = NULL;
    size_t length = 0;
    FILE *out = must_have(open_memstream(&body, &length));
    (strings_contain(&query.names, "verbose") ? readiness_write_verbose
                                              : readiness_write_summary)(out, health.checks, health.count);
    (void)fclose(out);
    call_reply(call, readiness_passes(health.checks, health.count) ? 200 : 503, CONTENT_TEXT, body);
}

static void write_dependency(const struct dependency *dependency, struct text *out)
{
    const struct dependency_machine *machine = &dependency->machine;
    json_write_element(out);
    text_add(out, "{");
    json_write_member(out, "kind", dependency_traits[dependency->kind].name);
    json_write_member(out, "name", dependency->name);
    json_write_member(out, "state", dependency_state_name(machine_state(machine)));
    json_write_boolean_member(out, "usable", dependency_usable(dependency));
    json_write_boolean_member(out, "gates_readiness", dependency->gates_readiness);
    json_write_integer_member(out, "attempts", machine->attempts);
    json_write_member(out, "last_error", machine->failing ? machine->error : NULL);
    bool timed = machine->next_attempt != DEPENDENCY_NEVER;
    int64_t wait_ms = timed ? machine->next_attempt - clock_monotonic_ms() : 0;
    struct time_text next = timestamp_format((clock_unix_ms() + wait_ms + 999) / 1000);
    json_write_member(out, "next_attempt", timed ? next.text : NULL);
    text_add(out, "}");
}

void serve_status(const struct call *call)
{
    struct health health;
    OWNED_TEXT body = { 0 };
    text_add(&body, "{");
    json_write_boolean_member(&body, "ready", health_assess(call->api->issuance->loop, &health));
    json_write_member(&body, "version", VERSION);
    json_write_member(&body, "signer", call->api->issuance->signer->type->name);
    text_add(&body, ",\"dependencies\":[");
    const struct dependency *dependency;
    TAILQ_FOREACH(dependency, &call->api->issuance->loop->dependencies, link)
        write_dependency(dependency, &body);
    text_add(&body, "]}\n");
    call_reply(call, 200, CONTENT_JSON, body.data);
}
