#include "api/api.h"

const int counted_statuses[STATUS_SLOTS] = { 200, 400, 401, 403, 404, 405, 429, 502, 503 };

static void count(const struct call *call, int status)
{
    for (size_t i = 0; i < STATUS_SLOTS; i++)
        call->api->counts.requests[call->route][i] += counted_statuses[i] == status;
}

void call_reply(const struct call *call, int status, const char *content_type, const char *body)
{
    count(call, status);
    request_reply(call->request, status, content_type, body);
}

void call_reply_error(const struct call *call, int status, const char *error, const char *description)
{
    count(call, status);
    request_reply_error(call->request, status, error, description);
}
