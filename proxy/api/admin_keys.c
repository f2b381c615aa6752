/* POST /v1/admin/keys: the route, and the envelope, that NVCF's clients know. */
#include "api/token_call.h"
#include "base/clock.h"
#include "base/json_write.h"

enum { MAX_BODY_VALUES = 1000 };
static const char *const narrowing_keys[] = { "scopes", "audiences", "ttl", NULL };

static bool read_list(json_object *body, const char *key, struct strings *out, struct refusal *refusal)
{
    return !json_has(body, key) || (json_strings(json_member(body, key), out) && out->count > 0) ||
           refuse(refusal, REFUSAL_BAD_REQUEST,
                  "\"%s\" must be a list of at least one string, or be left out", key);
}

static bool read_ttl(json_object *body, struct token_request *request, struct refusal *refusal)
{
    if (!json_has(body, "ttl"))
        return true;
    json_object *ttl = json_member(body, "ttl");
    int64_t ms = 0;
    if (json_string(ttl) && !duration_read(json_string(ttl), &ms, &refusal->error))
        return refuse(refusal, REFUSAL_BAD_REQUEST, "\"ttl\": %s", refusal->error.text);
    bool valid = json_string(ttl) || json_integer(ttl, &request->ttl_s);
    request->ttl_s += ms / 1000;
    return (valid && request->ttl_s > 0) ||
           refuse(refusal, REFUSAL_BAD_REQUEST,
                  "\"ttl\" must be a duration such as \"15m\", or whole seconds, from 1 s up");
}

static bool read_request(struct token_call *call, struct token_request *request, struct refusal *refusal)
{
    bool fixed = call->call.api->issuance->signer->type->takes_role;
    if ((call->call.api->issuance->trust &&
         !read_bearer_token(call->call.request, &request->caller_token, refusal)) ||
        !check_query(call, refusal))
        return false;
    OWNED_TEXT text = { 0 };
    request_body(call->call.request, &text);
    text_drop_byte_order_mark(&text);
    text_trim(&text);
    if (text.length == 0)
        return true;
    OWNED_JSON body =
        json_parse_object(&text, &(struct json_rules){ .max_values = MAX_BODY_VALUES }, &refusal->error);
    if (!body)
        return refuse(refusal, REFUSAL_BAD_REQUEST, "the body must be empty or a JSON object (%s)",
                      refusal->error.text);

    if (fixed) {
        JSON_FOREACH(member, body) {
            const char *key = json_object_iter_peek_name(&member);
            if (!check_ignored_parameter(key, "this signer cannot narrow a token, as its role decides",
                                         refusal))
                return false;
        }
        return true;
    }
    const char *unknown = json_unknown_key(body, narrowing_keys);
    if (unknown) /* a typo must never yield a wider token */
        return refuse(refusal, REFUSAL_BAD_REQUEST,
                      "unknown key \"%.80s\"; the keys are scopes, audiences and ttl", unknown);
    return read_list(body, "scopes", &request->scopes, refusal) &&
           read_list(body, "audiences", &request->audiences, refusal) && read_ttl(body, request, refusal);
}

static void write_time(struct text *body, const char *name, int64_t seconds)
{
    json_write_member(body, name, seconds ? timestamp_format(seconds).text : "");
}

/* Clients match this as text, so the order of keys and the lack of spaces are part of the contract. */
static void write_envelope(struct token_call *call, const struct minted *minted, struct text *body)
{
    const struct service *service = metadata_service(call->call.api->issuance->metadata);
    const struct claims *claims = minted->claims;
    /* The plugin's `aud` names no service, so NVCF's clients are told the service's audiences. */
    struct strings usual = service_audiences(service);
    bool has_own = !call->call.api->issuance->signer->type->takes_role && claims->audiences &&
                   claims->audiences->count > 0 && !strings_same_set(claims->audiences, &usual);
    const struct strings *audience_ids = has_own                     ? claims->audiences
                                         : service->has_audience_ids ? &service->audience_ids
                                                                     : NULL;
    bool left_out =
        has_own && strings_contain(&usual, service->id) && !strings_contain(audience_ids, service->id);
    text_add(body, "{");
    json_write_member(body, "id", minted->id);
    json_write_member(body, "value", minted->token);
    text_add(body, ",\"status\":\"ACTIVE\",\"owner_type\":\"SYSTEM\"");
    json_write_member(body, "owner_id",
                      claims->subject && *claims->subject ? claims->subject : "admin-issuer-proxy");
    json_write_member(body, "issuer_service_id", service->id);
    json_write_list_member(body, "audience_service_ids", audience_ids);
    text_add(body, ",\"description\":\"Admin token\"");
    write_time(body, "created_at", claims->issued_at);
    write_time(body, "expires_at", claims->expires_at);
    text_add(body, ",\"authorizations\":{\"policies\":[{");
    json_write_member(body, "aud", left_out ? audience_ids->items[0] : service->id);
    json_write_list_member(body, "auds", audience_ids);
    text_add(
        body,
        ",\"product\":\"nv-cloud-functions\",\"resources\":[{\"id\":\"*\",\"type\":\"account-functions\"},"
        "{\"id\":\"*\",\"type\":\"authorized-functions\"}]");
    json_write_list_member(body, "scopes", claims->scopes);
    text_add(body, "}]}}\n");
}

void serve_admin_keys(const struct call *call)
{
    static const struct token_route route = { .read = read_request, .write_token = write_envelope };
    token_call_start(call, &route);
}
