/* GET /ca.pem, and POST /services/NAMESPACE/NAME/certificate for a guard. */
#include "api/token_call.h"
#include "issuance/guards.h"

/* Replies, and returns true, if we have none and never will. */
static bool refuse_without_ca(const struct call *call)
{
    if (call->api->issuance->ca)
        return false;
    call_reply_error(call, 404, "not_found", "this proxy has no CA; its operator can set CA_STORE");
    return true;
}

bool call_write_ca(const struct call *call, struct text *pem)
{
    const struct ca_keys *ca = ca_current(call->api->issuance->ca);
    if (!ca) {
        request_add_reply_header(call->request, "Retry-After", "1");
        call_reply_error(call, 503, "not_ready", WAITING_FOR_CA);
        return false;
    }
    certificate_write_chain(ca->certificate, NULL, pem);
    return true;
}

void serve_ca(const struct call *call)
{
    request_add_reply_header(call->request, "Cache-Control", "no-store");
    OWNED_TEXT pem = { 0 };
    if (!refuse_without_ca(call) && call_write_ca(call, &pem))
        call_reply(call, 200, CONTENT_PEM, pem.data);
}

static bool read_request(struct token_call *call, struct token_request *request, struct refusal *refusal)
{
    request_body(call->call.request, &request->certificate_request);
    return read_guard_identity(call, request, refusal);
}

static void reply_with_chain(const struct token_call *call, const struct text *chain)
{
    call_reply(&call->call, 200, CONTENT_PEM_CHAIN, text_string(chain));
}

void serve_certificate(const struct call *call)
{
    static const struct token_route route = { .read = read_request,
                                              .inquiry = &certificate_inquiry,
                                              .reply = reply_with_chain };
    if (!refuse_without_ca(call))
        guard_call_start(call, &route);
}
