#include "api/api.h"

const int counted_statuses[STATUS_SLOTS] = { 200, 400, 401, 403, 404, 405, 429, 502, 503 };

bool call_hides_addresses(const struct call *call)
{
    return call->api->servers[1] && !call->on_probe_listener;
}

bool call_schedule(const struct call *call, enum lane lane, struct job *job)
{
    struct scheduler *scheduler = call->api->loop->scheduler;
    if (scheduler_has_time(scheduler, lane))
        job->run(job->arg);
    else if (request_may_wait(call->request))
        scheduler_defer(scheduler, lane, job);
    else
        return false;
    return true;
}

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
