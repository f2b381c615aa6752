/* Replies, counted by route. */
#include "api/api.h"

const int counted_statuses[STATUS_SLOTS] = { 200, 400, 401, 403, 404, 405, 429, 502, 503 };

bool call_hides_addresses(const struct call *call)
{
    return call->api->servers[1] && !call->on_probe_listener;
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
