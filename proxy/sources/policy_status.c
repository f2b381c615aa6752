#include "sources/policy_status.h"

#include "base/json_write.h"

enum { CALLERS_WIDTH = 120, REQUESTS_WIDTH = 400 };

struct status {
    const char *ready, *reason, *message, *callers, *requests;
    int64_t generation, condition_generation;
};

static void write_status(const struct status *status, struct text *out)
{
    text_add(out, "{");
    json_write_integer_member(out, "observedGeneration", status->generation);
    json_write_member(out, "callers", status->callers);
    json_write_member(out, "requests", status->requests);
    text_add(out, ",\"conditions\":[{\"type\":\"Ready\"");
    json_write_member(out, "status", status->ready);
    json_write_member(out, "reason", status->reason);
    json_write_member(out, "message", status->message);
    json_write_integer_member(out, "observedGeneration", status->condition_generation);
    text_add(out, "}]}");
}

void policy_status_copy(json_object *object, struct text *out)
{
    json_object *found = json_member(object, "status");
    json_object *conditions = json_member(found, "conditions");
    json_object *ready = NULL;
    for (size_t i = 0; i < json_array_length(conditions); i++)
        if (same_string(json_string_member(json_object_array_get_idx(conditions, i), "type"), "Ready"))
            ready = json_object_array_get_idx(conditions, i);
    struct status status = { .ready = json_string_member(ready, "status"),
                             .reason = json_string_member(ready, "reason"),
                             .message = json_string_member(ready, "message"),
                             .callers = json_string_member(found, "callers"),
                             .requests = json_string_member(found, "requests") };
    (void)!json_integer(json_member(found, "observedGeneration"), &status.generation);
    (void)!json_integer(json_member(ready, "observedGeneration"), &status.condition_generation);
    write_status(&status, out);
}

/* Text that was cut within a character would not come back from the API server as we sent it. */
static char *as_ascii(char *text)
{
    for (char *at = text; at && *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return text;
}

static char *over_limit(const char *what, int count, int bytes)
{
    return string_format("it admits nobody, since %s may have %d policies and %d KiB, and the oldest count "
                         "first; delete or shorten some",
                         what, count, bytes / 1024);
}

char *policy_status_message(const struct access_policy *policy)
{
    if (policy->notes.is_overridden)
        return string_copy("it has no effect, since the issuer's trust file has a service of this name; ask "
                           "the platform's team to change or remove that");
    if (policy->standing == INVALID)
        return as_ascii(string_join("it admits nobody until this is mended: ", policy->problem));
    if (policy->standing == OVER_NAMESPACE_LIMIT)
        return over_limit("a namespace", NAMESPACE_POLICIES, NAMESPACE_POLICY_BYTES);
    if (policy->standing == OVER_CLUSTER_LIMIT)
        return over_limit("the cluster", CLUSTER_POLICIES, CLUSTER_POLICY_BYTES);
    return string_copy(policy->service->audits
                           ? "it is in force in audit mode, so its guards log what they would refuse"
                           : "it is in force");
}

static void add_callers(const struct allow_entry *entry, struct strings *out)
{
    enum { MOST = REQUESTS_WIDTH / 2 }; /* more than can be shown */
    if (entry->anonymous && !strings_contain(out, "(anyone)"))
        strings_add(out, "(anyone)");
    const struct strings *lists[] = { &entry->accounts, &entry->subjects };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (size_t j = 0; j < lists[i]->count && out->count < MOST; j++)
            if (!strings_contain(out, lists[i]->items[j]))
                strings_add(out, lists[i]->items[j]);
}

static const char *cell(struct text *text, size_t width)
{
    if (text->length > width) {
        text_truncate(text, width);
        text_add(text, "...");
    }
    return text->length > 0 ? as_ascii(text->data) : "(nobody)";
}

void policy_status_write(const struct access_policy *policy, struct text *out)
{
    static const char *const reasons[] = { [IN_FORCE] = "InForce",
                                           [OVER_CLUSTER_LIMIT] = "OverClusterLimit",
                                           [OVER_NAMESPACE_LIMIT] = "OverNamespaceLimit",
                                           [INVALID] = "Invalid" };
    const struct service_policy *service = policy->service;
    OWNED_STRINGS all = { 0 };
    OWNED_TEXT requests = { 0 };
    for (size_t i = 0; i < service->entry_count; i++) {
        add_callers(&service->entries[i], &all);
        if (requests.length > REQUESTS_WIDTH)
            continue;
        OWNED_STRINGS own = { 0 };
        OWNED_TEXT who = { 0 };
        OWNED_TEXT what = { 0 };
        add_callers(&service->entries[i], &own);
        strings_join(&own, ",", &who);
        strings_join(&service->entries[i].requests, ", ", &what);
        text_add_format(&requests, "%s%s: %s", i ? "; " : "", text_string(&who), text_string(&what));
    }
    OWNED_TEXT callers = { 0 };
    strings_join(&all, ",", &callers);
    OWNED_STRING message = policy_status_message(policy);
    bool overridden = policy->notes.is_overridden;
    write_status(&(struct status){ .ready = policy->standing == IN_FORCE && !overridden ? "True" : "False",
                                   .reason = overridden ? "Overridden" : reasons[policy->standing],
                                   .message = message,
                                   .callers = overridden ? "(trust file)" : cell(&callers, CALLERS_WIDTH),
                                   .requests = overridden ? "(trust file)" : cell(&requests, REQUESTS_WIDTH),
                                   .generation = policy->generation,
                                   .condition_generation = policy->generation },
                 out);
}
