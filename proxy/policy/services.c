#include "policy/services.h"

#include "jose/claims.h"
#include "net/url.h"

/* RFC 1123 section 2.1, in lower case. */
size_t dns_label_length(const char *text)
{
    enum { LONGEST = 63 };
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-");
    return length == 0 || length > LONGEST || text[0] == '-' || text[length - 1] == '-' ? 0 : length;
}

bool is_service_name(const char *name)
{
    size_t first = dns_label_length(name);
    size_t second = first > 0 && name[first] == '/' ? dns_label_length(name + first + 1) : 0;
    return second > 0 && !name[first + 1 + second];
}

char *service_host(const char *name)
{
    int slash = (int)strcspn(name, "/");
    return string_format("%s.%.*s.svc", name + slash + 1, slash, name);
}

char *services_issuer(const char *own_issuer)
{
    return url_join(own_issuer, SERVICES_PATH);
}

void service_caller_free(struct service_caller *caller)
{
    memory_free(caller->subject);
    memory_free(caller->account);
    memory_free(caller->jti);
    *caller = (struct service_caller){ 0 };
}

static bool any_matches(const struct strings *patterns, const char *value)
{
    for (size_t i = 0; i < patterns->count; i++) {
        char *text = patterns->items[i];
        if (pattern_matches_string(&(struct pattern){ text, (uint32_t)strcspn(text, "*"), PATTERN_STRING },
                                   value))
            return true;
    }
    return false;
}

/* An account and its pattern each have one slash, so a star stays within its part. */
bool allow_entry_names(const struct allow_entry *entry, const struct service_caller *caller)
{
    return (caller->account && any_matches(&entry->accounts, caller->account)) ||
           (caller->is_let_in && any_matches(&entry->subjects, caller->subject));
}

const struct allow_entry *service_find_entry(const struct service_policy *service,
                                             const struct service_caller *caller)
{
    for (size_t i = 0; i < service->entry_count; i++)
        if (allow_entry_names(&service->entries[i], caller))
            return &service->entries[i];
    return NULL;
}

bool service_names_guard(const struct service_policy *service, const struct service_caller *caller)
{
    if (service->namespace_guards)
        return caller->account &&
               strncmp(caller->account, service->name, strcspn(service->name, "/") + 1) == 0;
    return caller->is_let_in && any_matches(&service->guards, caller->subject);
}

static const char *why_forbidden(const struct judged_request *request)
{
    if (request->is_overridden)
        return "a header or _method asks for another method or path, which only the pattern * admits";
    if (request->is_ambiguous)
        return "the path is ambiguous, and no entry admits this caller with that method to the path *";
    if (request->is_websocket)
        return "no entry admits this caller to this WebSocket, which needs a pattern with no method";
    return "no entry admits this request from this caller";
}

struct verdict service_judge(const struct service_policy *service, const struct service_caller *caller,
                             const struct judged_request *request)
{
    for (size_t i = 0; i < service->entry_count; i++) {
        const struct allow_entry *entry = &service->entries[i];
        if (!entry->anonymous && !(caller && allow_entry_names(entry, caller)))
            continue;
        for (size_t j = 0; j < entry->requests.count; j++)
            if (request_pattern_matches(entry->requests.items[j], request))
                return (struct verdict){ .entry = i };
    }
    if (!caller)
        return (struct verdict){ .status = 401, .reason = "this request needs a token for the service" };
    return (struct verdict){ .status = 403,
                             .reason = service_find_entry(service, caller) ? why_forbidden(request)
                                                                           : "no entry names this caller" };
}
