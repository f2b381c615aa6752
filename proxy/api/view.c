/* GET /services/NAMESPACE/NAME/view: what a guard judges requests by. */
#include "api/token_call.h"
#include "issuance/guards.h"
#include "sources/views.h"

struct view_call {
    struct token_call base;
    char *service;
};

static bool read_request(struct token_call *call, struct token_request *request, struct refusal *refusal)
{
    return read_bearer_token(call->call.request, &request->caller_token, refusal) &&
           (request->caller_token.length > 0 || refuse(refusal, REFUSAL_NO_TOKEN, NO_TOKEN_SHOWN));
}

/* RFC 9110 section 13.1.2: the field is a list, and a gateway that compresses makes our tag a weak one. */
static bool is_unchanged(const struct request *request, const char *etag)
{
    const char *known = request_header(request, "If-None-Match");
    return known && (same_string(known, "*") || strstr(known, etag));
}

static void reply_with_view(const struct call *call, const char *name)
{
    struct api *api = call->api;
    const struct issuance *issuance = api->issuance;
    if (!api->views)
        api->views = views_new();
    const struct written_view *view =
        views_get(api->views, issuance->trust, trust_find_service(issuance->trust, name),
                  issuance->defaults.issuer, issuance->signer);
    request_add_reply_header(call->request, "ETag", view->etag);
    request_add_reply_header(call->request, "Age",
                             "0"); /* since the policy was confirmed; a file always is */
    if (is_unchanged(call->request, view->etag))
        call_reply(call, 304, NULL, "");
    else
        call_reply_shared(call, CONTENT_JSON, view->body);
}

static void end(struct token_call *base, const struct refusal *refusal)
{
    struct view_call *call = (struct view_call *)base;
    if (refusal)
        token_call_refuse(base, refusal);
    else
        reply_with_view(&base->call, call->service);
    memory_free(call->service);
    token_call_free(base);
}

void serve_view(const struct call *call)
{
    static const struct token_route route = { .read = read_request, .inquiry = &guard_inquiry, .end = end };
    request_add_reply_header(call->request, "Cache-Control", "no-store");
    if (!call->api->issuance->trust) {
        call_reply_error(call, 404, "not_found",
                         "this proxy has no trust file, and so no services; check ISSUER_URL");
        return;
    }
    struct view_call *self = (struct view_call *)token_call_new(call, &route, sizeof *self);
    self->base.requester.service = self->service = call_service(call);
    issuance_start(call->api->issuance, &self->base.requester);
}
