/* What a verifier needs to check our tokens, and a client to get one. */
#include "api/api.h"
#include "base/clock.h"
#include "base/json_write.h"
#include "net/url.h"

enum { KEY_READ_WAIT_MS = 1000, JWKS_MAX_AGE_S = 60 };

/* Replies, and returns true, if we know nothing of the keys. A set that is known to be empty is published. */
static bool refuse_without_keys(const struct call *call)
{
    if (!call->api->issuance->closed && !call->api->issuance->signer->type->publishes_keys) {
        call_reply_error(
            call, 404, "not_found",
            call->api->issuance->signer->type->takes_role
                ? "the plugin signer's keys are published by Vault, at MOUNT/jwks"
                : "we hold no key; the OAuth server that our tokens come from publishes its own");
        return true;
    }
    if (!call->api->issuance->closed && call->api->issuance->signer->keys_json.length > 0)
        return false;
    request_add_reply_header(call->request, "Retry-After", "1");
    call_reply_error(call, 503, "not_ready",
                     "waiting for the signer's keys; try again, and see /readyz?verbose");
    return true;
}

static void allow_caching(const struct call *call)
{
    int64_t longest = call->api->issuance->signer->longest_caching_s;
    OWNED_STRING caching = string_format(
        "public, max-age=%d", longest > 0 && longest < JWKS_MAX_AGE_S ? (int)longest : JWKS_MAX_AGE_S);
    request_add_reply_header(call->request, "Cache-Control", caching);
}

static void write_url(struct text *body, const char *name, const char *base, const char *path)
{
    OWNED_STRING url = url_join(base, path);
    json_write_member(body, name, url);
}

void serve_discovery(const struct call *call)
{
    if (refuse_without_keys(call))
        return;
    const struct api *api = call->api;
    OWNED_STRINGS algorithms = { 0 };
    for (size_t i = 0; i < api->issuance->signer->keys.count; i++)
        if (!strings_contain(&algorithms, api->issuance->signer->keys.keys[i].algorithm->name))
            strings_add(&algorithms, api->issuance->signer->keys.keys[i].algorithm->name);
    OWNED_TEXT body = { 0 };
    text_add(&body, "{");
    OWNED_STRING of_services = call->for_services ? services_issuer(api->issuance->defaults.issuer) : NULL;
    json_write_member(&body, "issuer", of_services ? of_services : api->issuance->defaults.issuer);
    write_url(&body, "jwks_uri", api->issuance->defaults.issuer, PATH_JWKS);
    write_url(&body, "token_endpoint", api->issuance->defaults.issuer, PATH_EXCHANGE);
    write_url(&body, "introspection_endpoint", api->issuance->defaults.issuer, PATH_INTROSPECT);
    /* OpenID Connect Discovery section 3 requires one, though nobody logs in here. */
    write_url(&body, "authorization_endpoint", api->issuance->defaults.issuer, "authorize");
    text_add(&body, ",\"claims_supported\":[\"iss\",\"sub\",\"aud\",\"iat\",\"nbf\",\"exp\",\"jti\","
                    "\"scope\",\"scopes\",\"idp\",\"act\"]");
    if (api->issuance->trust)
        text_add(&body,
                 ",\"grant_types_supported\":[\"" GRANT_TYPE_EXCHANGE "\",\"" GRANT_TYPE_CLIENT
                 "\",\"" GRANT_TYPE_BEARER "\"]"
                 ",\"token_endpoint_auth_methods_supported\":"
                 "[\"none\",\"client_secret_basic\",\"client_secret_post\",\"private_key_jwt\"]"
                 ",\"token_endpoint_auth_signing_alg_values_supported\":[\"RS256\",\"RS384\",\"RS512\","
                 "\"PS256\",\"PS384\",\"PS512\",\"ES256\",\"ES384\",\"ES512\",\"EdDSA\"]");
    else
        text_add(&body, ",\"grant_types_supported\":[\"" GRANT_TYPE_CLIENT "\"]"
                        ",\"token_endpoint_auth_methods_supported\":"
                        "[\"none\",\"client_secret_basic\",\"client_secret_post\"]");
    text_add(&body, ",\"response_types_supported\":[\"id_token\"],\"subject_types_supported\":[\"public\"]");
    json_write_list_member(&body, "id_token_signing_alg_values_supported", &algorithms);
    text_add(&body, "}\n");
    allow_caching(call);
    call_reply(call, 200, CONTENT_JSON, body.data);
}

struct jwks_call {
    struct call call;
    struct dependency_waiter waiter;
};

static bool await_key_read(struct jwks_call *pending)
{
    const struct api *api = pending->call.api;
    return !api->issuance->closed && !api->issuance->signer->dependency->machine.failing &&
           dependency_await(api->issuance->signer->dependency, &pending->waiter);
}

/* A Transit key can have thousands of versions, and a copy for each reply would fill the memory. */
static struct evbuffer *shared_keys(struct api *api)
{
    const struct text *keys = &api->issuance->signer->keys_json;
    if (api->jwks && evbuffer_get_length(api->jwks) == keys->length &&
        memcmp(evbuffer_pullup(api->jwks, -1), keys->data, keys->length) == 0)
        return api->jwks;
    if (api->jwks)
        evbuffer_free(api->jwks);
    api->jwks = must_have(evbuffer_new());
    evbuffer_add(api->jwks, keys->data, keys->length);
    return api->jwks;
}

static void reply_with_keys(void *arg)
{
    struct jwks_call *pending = arg;
    if (pending->waiter.joined && await_key_read(pending))
        return;
    if (!refuse_without_keys(&pending->call)) {
        allow_caching(&pending->call);
        call_reply_shared(&pending->call, CONTENT_JSON, shared_keys(pending->call.api));
    }
    memory_free(pending);
}

void serve_jwks(const struct call *call)
{
    struct jwks_call *pending = memory_new(1, sizeof *pending);
    pending->call = *call;
    pending->waiter = (struct dependency_waiter){ .wake = reply_with_keys,
                                                  .arg = pending,
                                                  .deadline = clock_monotonic_ms() + KEY_READ_WAIT_MS };
    /* When a version is retired, another replica may sign with the next before our timer has read it. */
    bool may_be_behind = call->api->issuance->signer->type->keys_may_lag;
    if (!may_be_behind || !request_park_unauthenticated(call->request) || !await_key_read(pending))
        reply_with_keys(pending);
}
