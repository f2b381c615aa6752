/* Reads a service's policy, from the trust file, an AccessPolicy or a view; and writes it for a view. */
#include <stdlib.h>
#include <strings.h>

#include "base/json_write.h"
#include "policy/sections.h"
#include "policy/services.h"

enum {
    MAX_SERVICES = 10000,
    MAX_ENTRIES = 100,
    MAX_LISTED = 100, /* callers of an entry, its requests, or guards */
    MAX_POLICY_SIZE = 64 * 1024,
    MAX_ACCOUNT_NAME = 253,
};

/* A policy whose strings are still in the reader's arena. */
struct draft {
    char *name;
    struct strings guards;
    bool namespace_guards;
    bool audits;
    size_t size;
    size_t entry_count;
    struct allow_entry entries[MAX_ENTRIES];
};

static size_t length_of_all(const struct strings *list)
{
    size_t length = 0;
    for (size_t i = 0; i < list->count; i++)
        length += strlen(list->items[i]);
    return length;
}

const char *account_pattern_error(const char *account)
{
    size_t first = *account == '*' ? 1 : dns_label_length(account);
    const char *name = first > 0 && account[first] == '/' ? account + first + 1 : "";
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.");
    if (same_string(name, "*") || (length > 0 && length <= MAX_ACCOUNT_NAME && !name[length]))
        return NULL;
    return "write NAMESPACE/NAME in lower case, as in shop/web; either whole part may be *";
}

static void check_each(const struct reader *reader, const char *key, const struct strings *list,
                       const char *(*error_of)(const char *))
{
    for (size_t i = 0; i < list->count; i++)
        if (error_of(list->items[i]))
            reader_error(reader, key, "\"%.80s\": %s", list->items[i], error_of(list->items[i]));
}

static void read_entry(const struct reader *reader, struct allow_entry *entry)
{
    entry->accounts = reader_strings(reader, "serviceAccounts", OPTIONAL);
    entry->subjects = reader_strings(reader, "subjects", OPTIONAL);
    entry->anonymous = reader_boolean(reader, "anonymous");
    if (!entry->anonymous && !reader_value(reader, "serviceAccounts") && !reader_value(reader, "subjects"))
        reader_error(reader, NULL,
                     "it names no caller; add serviceAccounts, subjects or \"anonymous\": true");
    if (!reader_value(reader, "requests"))
        reader_error(reader, "requests", "it is missing; write [\"*\"] to admit every request");
    entry->requests = reader_strings(reader, "requests", OPTIONAL);
    check_each(reader, "serviceAccounts", &entry->accounts, account_pattern_error);
    check_each(reader, "requests", &entry->requests, request_pattern_error);
    if (entry->accounts.count + entry->subjects.count > MAX_LISTED || entry->requests.count > MAX_LISTED)
        reader_error(reader, NULL, "an entry may have %d callers and %d requests; split it", MAX_LISTED,
                     MAX_LISTED);
}

static void read_spec(const struct reader *spec, struct draft *draft)
{
    static const char *const keys[] = { "serviceAccounts", "subjects", "anonymous", "requests", NULL };
    const char *mode = reader_string(spec, "mode", OPTIONAL);
    draft->audits = mode && strcasecmp(mode, "audit") == 0;
    if (mode && !draft->audits && strcasecmp(mode, "enforce") != 0)
        reader_error(spec, "mode", "it must be enforce or audit");
    draft->entry_count = reader_list_length(spec, "allow", MAX_ENTRIES);
    struct reader reader = { 0 };
    for (size_t i = 0; i < draft->entry_count; i++) {
        struct allow_entry *entry = &draft->entries[i];
        if (reader_next_object(&reader, spec, "allow", i, keys))
            read_entry(&reader, entry);
        draft->size += length_of_all(&entry->accounts) + length_of_all(&entry->subjects) +
                       length_of_all(&entry->requests);
    }
    if (draft->size > MAX_POLICY_SIZE)
        reader_error(spec, "allow", "its strings add up to more than %d KiB; use * to say it in fewer",
                     MAX_POLICY_SIZE / 1024);
}

/* An arena's smallest block would be most of a small policy, of which there may be thousands. */

struct room {
    char **pointers;
    char *bytes;
};

static struct strings pack_list(const struct strings *list, struct room *room)
{
    struct strings packed = { room->pointers, list->count };
    for (size_t i = 0; i < list->count; i++) {
        *room->pointers++ = room->bytes;
        room->bytes = stpcpy(room->bytes, list->items[i]) + 1;
    }
    return packed;
}

static struct service_policy *pack(const struct draft *draft)
{
    size_t count = draft->guards.count;
    for (const struct allow_entry *each = draft->entries; each < draft->entries + draft->entry_count; each++)
        count += each->accounts.count + each->subjects.count + each->requests.count;
    size_t bytes = draft->size + length_of_all(&draft->guards) + count + strlen(draft->name) + 1;
    struct service_policy *service = memory_new(
        1, sizeof *service + draft->entry_count * sizeof *draft->entries + count * sizeof(char *) + bytes);
    struct room room = { .pointers = (char **)(service->entries + draft->entry_count) };
    room.bytes = (char *)(room.pointers + count);
    service->guards = pack_list(&draft->guards, &room);
    service->namespace_guards = draft->namespace_guards;
    service->audits = draft->audits;
    service->size = draft->size;
    service->entry_count = draft->entry_count;
    for (size_t i = 0; i < draft->entry_count; i++) {
        service->entries[i].accounts = pack_list(&draft->entries[i].accounts, &room);
        service->entries[i].subjects = pack_list(&draft->entries[i].subjects, &room);
        service->entries[i].requests = pack_list(&draft->entries[i].requests, &room);
        service->entries[i].anonymous = draft->entries[i].anonymous;
    }
    service->name = memcpy(room.bytes, draft->name, strlen(draft->name) + 1);
    return service;
}

struct service_policy *service_policy_parse(const char *name, const char *spec, struct strings *errors)
{
    static const char *const keys[] = { "mode", "allow", NULL };
    CLEANUP(arena_free) struct arena arena = { 0 };
    OWNED_STRINGS found = { 0 };
    OWNED_STRING copy = string_copy(name);
    struct reader reader = { .object = spec, .place = "spec", .errors = &found, .arena = &arena };
    struct draft draft = { .name = copy, .namespace_guards = true };
    if (!is_service_name(name))
        strings_add(&found, "name: a service's name is " SERVICE_NAME_FORM);
    if (reader_expect_keys(&reader, keys))
        read_spec(&reader, &draft);
    strings_add_all(errors, &found);
    return found.count == 0 ? pack(&draft) : NULL;
}

struct service_policy *service_policy_closed(const char *name)
{
    OWNED_STRING copy = string_copy(name);
    return pack(&(struct draft){ .name = copy, .namespace_guards = true });
}

void service_policy_write(const struct service_policy *service, struct text *out)
{
    text_add_format(out, "{\"mode\":\"%s\",\"allow\":[", service->audits ? "audit" : "enforce");
    for (const struct allow_entry *each = service->entries; each < service->entries + service->entry_count;
         each++) {
        json_write_element(out);
        text_add(out, "{");
        if (each->accounts.count > 0)
            json_write_list_member(out, "serviceAccounts", &each->accounts);
        if (each->subjects.count > 0)
            json_write_list_member(out, "subjects", &each->subjects);
        if (each->anonymous)
            json_write_boolean_member(out, "anonymous", true);
        json_write_list_member(out, "requests", &each->requests);
        text_add(out, "}");
    }
    text_add(out, "]}");
}

/* The trust file's entries */

static struct service_policy *read_service(struct reader *reader)
{
    CLEANUP(arena_free) struct arena arena = { 0 };
    struct reader own = *reader;
    own.arena = &arena;
    if (own.options->roles)
        reader_error(&own, NULL, NEEDS_OUR_KEYS);
    struct draft draft = { .name = reader_string(&own, "name", REQUIRED) };
    if (draft.name && !is_service_name(draft.name))
        reader_error(&own, "name", "\"%.130s\" is not a service's name; write " SERVICE_NAME_FORM,
                     draft.name);
    draft.guards = reader_strings(&own, "guards", OPTIONAL);
    if (draft.guards.count > MAX_LISTED)
        reader_error(&own, "guards", "it may have %d patterns; use * to say it in fewer", MAX_LISTED);
    read_spec(&own, &draft);
    return draft.name ? pack(&draft) : NULL;
}

static int service_order(const void *a, const void *b)
{
    return strcmp((*(struct service_policy *const *)a)->name, (*(struct service_policy *const *)b)->name);
}

void read_services(const struct reader *top)
{
    static const char *const keys[] = { "name", "guards", "mode", "allow", NULL };
    struct trust_policy *policy = top->policy;
    policy->has_services = reader_value(top, "services") != NULL;
    size_t count = reader_list_length(top, "services", MAX_SERVICES);
    struct service_policy **services = arena_array(top->arena, count, sizeof(struct service_policy *));
    struct reader reader = { 0 };
    for (size_t i = 0; i < count; i++)
        if (reader_next_object(&reader, top, "services", i, keys) &&
            (services[policy->service_count] = read_service(&reader)))
            policy->service_count++;
    qsort(services, policy->service_count, sizeof(struct service_policy *), service_order);
    for (size_t i = 1; i < policy->service_count; i++)
        if (service_order(&services[i - 1], &services[i]) == 0)
            reader_error(top, "services", "two are named %.130s; merge their \"allow\" lists",
                         services[i]->name);
    policy->services = services;
}
