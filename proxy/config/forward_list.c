#include "config/forward_list.h"

#include "config/setting_parsers.h"
#include "jose/claims.h"

/* `*out` stays NULL if the key is absent. */
static bool read_string(json_object *entry, const char *key, setting_check *check, char **out,
                        struct error *error)
{
    const char *text = json_string_member(entry, key);
    if (!json_has(entry, key))
        return true;
    if (!text || !*text || *text == ' ' || text[strlen(text) - 1] == ' ')
        return fail(error, "%s: it must be a string that is not empty, with no space at its start or end",
                    key);
    *out = string_copy(text);
    return check(text, error) || fail(error, "%s: %s", key, error->text);
}

static bool read_switch(json_object *entry, const char *key, bool *out, struct error *error)
{
    *out = json_is_true(json_member(entry, key));
    return !json_has(entry, key) || json_object_is_type(json_member(entry, key), json_type_boolean) ||
           fail(error, "%s: it must be true or false, without quotes", key);
}

static bool read_listen(json_object *entry, struct address *out, struct error *error)
{
    OWNED_STRING text = NULL;
    if (!read_string(entry, "listen", expect_address, &text, error))
        return false;
    if (!text)
        return fail(error, "listen: each entry is an object that needs one, such as \"127.0.0.1:9001\"");
    return (address_parse(text, out, error) && address_is_loopback(out)) ||
           fail(error, "listen: whoever reaches it spends our token, so it must be on loopback, as in "
                       "\"127.0.0.1:9001\"");
}

static bool read_url(json_object *entry, struct url *out, struct error *error)
{
    OWNED_STRING text = NULL;
    bool allow_http = false;
    if (!read_string(entry, "url", expect_origin, &text, error) ||
        !read_switch(entry, "allow_http", &allow_http, error))
        return false;
    if (!text)
        return fail(error, "url: it is missing; say where requests go, as in \"https://api.example\"");
    return url_parse(text, out, error) &&
           (out->https || out->loopback || allow_http ||
            fail(error, "url: it is plain http, which shows the token to the network; use https, or add "
                        "\"allow_http\": true"));
}

static bool read_token(json_object *entry, struct forward_options *out, struct error *error)
{
    if (!read_string(entry, "service", expect_service_name, &out->service, error) ||
        !read_token_request(entry, &out->request, error))
        return false;
    if (out->service && (out->request.scopes.count > 0 || out->request.audiences.count > 0))
        return fail(error, "service: it decides the token, so remove scopes and audiences");
    if (out->service && json_has(entry, "ca_file"))
        return fail(error, "ca_file: a service is verified by OAUTH_CA_FILE, so remove it");
    for (size_t i = 0; i < out->request.scopes.count; i++)
        if (!is_scope_token(out->request.scopes.items[i]))
            return fail(error, "scopes: each is one ASCII name without spaces, as in [\"read\", \"write\"]");
    for (size_t i = 0; i < out->request.audiences.count; i++) {
        const char *audience = out->request.audiences.items[i];
        if (!*audience || !expect_text(audience, error))
            return fail(error, "audiences: each must be one line of text, and not empty");
        if (starts_with(audience, SERVICE_SCHEME))
            return fail(error,
                        "audiences: for a guarded service, write \"service\": \"NAMESPACE/NAME\" instead");
    }
    return true;
}

static bool read_entry(json_object *entry, struct forward_options *out, struct error *error)
{
    static const char *const keys[] = { "listen",  "url",        "service",        "scopes", "audiences",
                                        "ca_file", "allow_http", "allow_browsers", NULL };
    if (json_object_is_type(entry, json_type_object) && json_unknown_key(entry, keys))
        return fail(error,
                    "%.80s: unknown key; the keys are listen, url, service, scopes, audiences, ca_file, "
                    "allow_http and allow_browsers",
                    json_unknown_key(entry, keys));
    return read_listen(entry, &out->listen, error) && read_url(entry, &out->url, error) &&
           read_token(entry, out, error) &&
           read_string(entry, "ca_file", expect_path, &out->ca_file, error) &&
           read_switch(entry, "allow_browsers", &out->allow_browsers, error) &&
           (!out->ca_file || out->url.https ||
            fail(error, "ca_file: plain http has no certificate to verify; use https, or remove it"));
}

/* A request that came back to a forward could circle until the connections ran out. */
static bool leads_to(const struct url *url, const struct address *listen)
{
    OWNED_STRING target = string_format("%s:%s", url->host, url->port);
    struct address_text own = address_format(listen);
    bool either_loopback = url->loopback && !host_address(url->host, &(struct in6_addr){ 0 });
    return either_loopback ? same_string(strrchr(target, ':'), strrchr(own.text, ':'))
                           : same_string(target, own.text);
}

static bool check_addresses(const struct forward_list *list, size_t index, struct error *error)
{
    const struct forward_options *forward = &list->items[index];
    for (size_t i = 0; i < list->count; i++) {
        if (i < index && addresses_collide(&forward->listen, &list->items[i].listen))
            return fail(error, "listen: entry [%zu] has it too; give each forward its own port", i);
        if (leads_to(&forward->url, &list->items[i].listen))
            return fail(error, "url: it is where entry [%zu] listens; name the service itself", i);
    }
    return true;
}

bool forward_list_parse(const char *json, struct forward_list *out, struct error *error)
{
    OWNED_JSON list = NULL;
    if (!read_json_list(
            json, MAX_FORWARDS,
            "forwards, as in [{\"listen\": \"127.0.0.1:9001\", \"url\": \"https://api.example\"}]", &list,
            error))
        return false;
    size_t count = json_array_length(list);
    for (size_t i = 0; i < count; i++)
        if (!read_entry(json_object_array_get_idx(list, i), &out->items[out->count++], error))
            return fail(error, "[%zu].%s", i, error->text);
    for (size_t i = 0; i < count; i++)
        if (!check_addresses(out, i, error))
            return fail(error, "[%zu].%s", i, error->text);
    return true;
}

bool expect_forwards(const char *json, struct error *error)
{
    OWNED_FORWARD_LIST list = { .count = 0 };
    return forward_list_parse(json, &list, error);
}

void forward_list_free(struct forward_list *list)
{
    while (list->count > 0)
        forward_options_free(&list->items[--list->count]);
}
