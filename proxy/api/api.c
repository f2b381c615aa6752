#include "api/api.h"

#include "base/json_write.h"

const int counted_statuses[STATUS_SLOTS] = { 200, 400, 401, 403, 404, 405, 429, 502, 503 };

void call_reply(const struct call *call, int status, const char *content_type, const char *body)
{
    for (size_t i = 0; i < STATUS_SLOTS; i++)
        call->api->counts.requests[call->route][i] += counted_statuses[i] == status;
    request_reply(call->request, status, content_type, body);
}

void call_reply_error(const struct call *call, int status, const char *error, const char *description)
{
    OWNED_TEXT body = { 0 };
    text_add(&body, "{");
    json_write_member(&body, "error", error);
    json_write_member(&body, "error_description", description);
    text_add(&body, "}\n");
    call_reply(call, status, CONTENT_JSON, body.data);
}
