/* POST /introspect (RFC 7662). The token is its own credential: its holder learns only whether it still
 * works. */
#include "api/token_call.h"
#include "issuance/introspection.h"

static bool read_request(struct token_call *call, struct token_request *request, struct refusal *refusal)
{
    OWNED_FORM form = { 0 };
    OWNED_STRINGS tokens = { 0 };
    if (!read_form_body(call, &form, refusal))
        return false;
    form_values(&form, "token", &tokens);
    text_add(&request->caller_token, tokens.count == 1 ? tokens.items[0] : "");
    text_trim(&request->caller_token);
    return request->caller_token.length > 0 ||
           refuse(refusal, REFUSAL_BAD_REQUEST, "the body needs one parameter named token");
}

void serve_introspection(const struct call *call)
{
    static const struct token_route route = { .read = read_request,
                                              .oauth = true,
                                              .inquiry = &introspection_inquiry };
    if (call->api->issuance->signer->type->publishes_keys)
        token_call_start(call, &route);
    else
        call_reply_error(call, 404, "not_found",
                         "we do not know this signer's keys, so we cannot judge its tokens; ask Vault or the "
                         "OAuth server");
}
