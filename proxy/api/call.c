/* What a call names, and its reply, counted by route. */
#include "api/api.h"

const int counted_statuses[STATUS_SLOTS] = { 200, 304, 400, 401, 403, 404, 405, 429, 502, 503 };

bool call_hides_addresses(const struct call *call)
{
    return call->api->servers[LISTENER_PROBE] && !call->on_probe_listener;
}

/* The name that follows `start` and a slash, if just one more segment follows that, to which `last` is set.
 */
static char *service_after(const struct call *call, const char *start, const char **last)
{
    const char *name = request_path_after(call->request, start);
    if (!name || *name++ != '/')
        return NULL;
    *last = memrchr(name, '/', strcspn(name, "?"));
    char *service = *last ? must_have(strndup(name, (size_t)(*last - name))) : NULL;
    if (service && !is_service_name(service))
        string_release(&service);
    return service;
}

static char *service_in_path(const struct call *call, const char **last)
{
    char *service = service_after(call, SERVICES_PATH, last);
    return service ? service : service_after(call, call->api->services_path, last);
}

char *call_service(const struct call *call)
{
    const char *last = NULL;
    return service_in_path(call, &last);
}

bool call_is_to_service(const struct call *call, const char *last)
{
    const char *found = NULL;
    OWNED_STRING service = service_in_path(call, &found);
    return service && strcspn(found, "?") == strlen(last) && starts_with(found, last);
}

static void count(const struct call *call, int status)
{
    for (size_t i = 0; i < STATUS_SLOTS; i++)
        call->api->counts[call->route].replies[i] += counted_statuses[i] == status;
}

void call_reply(const struct call *call, int status, const char *content_type, const char *body)
{
    count(call, status);
    request_reply(call->request, status, content_type, body);
}

void call_reply_shared(const struct call *call, const char *content_type, struct evbuffer *body)
{
    count(call, 200);
    request_reply_shared(call->request, 200, content_type, body);
}

void call_reply_error(const struct call *call, int status, const char *error, const char *description)
{
    count(call, status);
    request_reply_error(call->request, status, error, description);
}
