/* GET /services/NAMESPACE/NAME/view: what a guard judges requests by. */
#include "api/token_call.h"
#include "issuance/guards.h"
#include "sources/views.h"

/* RFC 9110 section 13.1.2: the field is a list, and a gateway that compresses makes our tag a weak one. */
static bool is_unchanged(const struct request *request, const char *etag)
{
    const char *known = request_header(request, "If-None-Match");
    return known && (same_string(known, "*") || strstr(known, etag));
}

static void reply_with_view(const struct token_call *self)
{
    const struct call *call = &self->call;
    struct api *api = call->api;
    const struct issuance *issuance = api->issuance;
    if (!api->views)
        api->views = views_new();
    const struct written_view *view =
        views_get(api->views, issuance->trust, trust_find_service(issuance->trust, self->service),
                  issuance->defaults.issuer, issuance->signer, issuance->ca);
    request_add_reply_header(call->request, "ETag", view->etag);
    if (is_unchanged(call->request, view->etag))
        call_reply(call, 304, NULL, "");
    else
        call_reply_shared(call, CONTENT_JSON, view->body);
}

/* A refusal has an age too, so that a guard can tell whether it is news. */
static void end(struct token_call *self, const struct refusal *refusal)
{
    OWNED_STRING age =
        string_format("%lld", (long long)(trust_age_ms(self->call.api->issuance->trust) / 1000));
    request_add_reply_header(self->call.request, "Age", age);
    if (refusal)
        token_call_refuse(self, refusal);
    else
        reply_with_view(self);
    token_call_free(self);
}

void serve_view(const struct call *call)
{
    static const struct token_route route = { .read = read_guard_identity,
                                              .inquiry = &guard_inquiry,
                                              .end = end };
    guard_call_start(call, &route);
}
