#include "api/wish.h"

#include <strings.h>

#include "net/form.h"

void wish_free(struct wish *wish)
{
    text_free(&wish->caller_token);
    strings_free(&wish->scopes);
    strings_free(&wish->audiences);
    *wish = (struct wish){ 0 };
}

/* Under the names of either route, as people and their libraries spell them: "Scope", "scopes[]". */
static bool looks_like_narrowing(const char *name)
{
    static const char *const names[] = { "scope",
                                         "scopes",
                                         "audience",
                                         "audiences",
                                         "resource",
                                         "resources",
                                         "ttl",
                                         "aud",
                                         "scp",
                                         "expires_in",
                                         "authorization_details" };
    name += strspn(name, " \t");
    size_t length = strcspn(name, " \t[");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (length == strlen(names[i]) && strncasecmp(name, names[i], length) == 0)
            return true;
    return false;
}

bool wish_refuse_ignored(const char *name, const char *fix, struct denial *denial)
{
    return !looks_like_narrowing(name) ||
           deny(denial, REFUSAL_BAD_REQUEST, "%.40s would not narrow the token here; %s", name, fix);
}

bool wish_check_query(const char *encoded, struct denial *denial)
{
    OWNED_FORM query = { 0 };
    if (!form_parse(encoded, &query, &denial->error))
        return deny(denial, REFUSAL_BAD_REQUEST, "the query is malformed (%s); leave it out",
                    denial->error.text);
    for (size_t i = 0; i < query.names.count; i++)
        if (!wish_refuse_ignored(query.names.items[i],
                                 "such parameters belong in the body, so leave out the query", denial))
            return false;
    return true;
}

/* Leaves each wished item in `wished` once, or all of `granted` if there are none. Returns the first that is
 * not granted, or NULL. */
static const char *narrow(struct strings *wished, const struct strings *granted)
{
    for (size_t i = 0; i < wished->count; i++)
        if (!strings_contain(granted, wished->items[i]))
            return wished->items[i];
    struct strings settled = { 0 };
    for (size_t i = 0; i < wished->count; i++)
        if (!strings_contain(&settled, wished->items[i]))
            strings_add(&settled, wished->items[i]);
    if (settled.count == 0)
        strings_add_all(&settled, granted);
    strings_free(wished);
    *wished = settled;
    return NULL;
}

bool wish_settle(struct wish *wish, const struct grant *grant, int64_t default_ttl_s,
                 const struct service *service, struct denial *denial)
{
    const char *excess = narrow(&wish->scopes, &grant->scopes);
    if (excess)
        return deny(denial, REFUSAL_SCOPE, "the scope \"%.80s\" is not granted to this caller; ask for less",
                    excess);

    char *id = service->id;
    const struct strings only_its_id = { &id, 1 };
    const struct strings *usual = service->audience_ids.count > 0 ? &service->audience_ids : &only_its_id;
    excess = narrow(&wish->audiences, grant->audiences.count > 0 ? &grant->audiences : usual);
    if (excess)
        return deny(denial, REFUSAL_AUDIENCE,
                    "the audience \"%.80s\" is not granted to this caller; ask for less", excess);

    int64_t longest = grant_ttl_s(grant, default_ttl_s);
    if (wish->ttl_s > longest)
        return deny(denial, REFUSAL_LIFETIME,
                    "that ttl is longer than is granted to this caller; ask for less");
    if (wish->ttl_s == 0)
        wish->ttl_s = longest;
    return true;
}
