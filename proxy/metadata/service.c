#include "metadata/service.h"

#define DEFAULT_SERVICE "nvcf-api"

void service_free(struct service *service)
{
    memory_free(service->id);
    memory_free(service->name);
    strings_free(&service->audience_ids);
    *service = (struct service){ 0 };
}

static size_t count_matches(json_object *list, const char *field, const char *wanted, json_object **found)
{
    size_t matches = 0;
    for (size_t i = 0; i < json_array_length(list); i++) {
        json_object *entry = json_object_array_get_idx(list, i);
        if (same_string(json_string_member(entry, field), wanted)) {
            *found = entry;
            matches++;
        }
    }
    return matches;
}

static void list_names(json_object *list, struct text *out)
{
    for (size_t i = 0; i < json_array_length(list) && out->length < ERROR_SIZE / 2; i++) {
        json_object *entry = json_object_array_get_idx(list, i);
        const char *name = json_string_member(entry, "service_name");
        const char *id = json_string_member(entry, "service_id");
        text_add_format(out, "%s%.64s", i ? ", " : "", name ? name : id ? id : "(unnamed)");
    }
}

static bool choose(json_object *list, const struct service_choice *choice, json_object **entry, bool *guessed,
                   struct error *error)
{
    const char *wanted = choice->wanted ? choice->wanted : DEFAULT_SERVICE;
    size_t matches = count_matches(list, "service_id", wanted, entry);
    if (matches == 0 && !choice->pinned)
        matches = count_matches(list, "service_name", wanted, entry);
    if (matches > 0)
        return matches == 1 ||
               fail(error, "%zu services match \"%s\"; set SERVICE_METADATA_SELECT to a unique id", matches,
                    wanted);

    if (!choice->wanted && (json_array_length(list) == 1 || choice->may_guess)) {
        *entry = json_object_array_get_idx(list, 0);
        *guessed = json_array_length(list) > 1;
        return true;
    }
    OWNED_TEXT names = { 0 };
    list_names(list, &names);
    if (choice->pinned)
        return fail(error,
                    "no service has the id \"%s\" any more; list it again, or restart to choose among: %s",
                    wanted, text_string(&names));
    return fail(error, "no service has the name or id \"%s\"; set SERVICE_METADATA_SELECT to one of: %s",
                wanted, text_string(&names));
}

static bool has_stray_space(const char *id)
{
    return id[0] == ' ' || id[strlen(id) - 1] == ' ';
}

static bool read_entry(json_object *entry, struct service *out, struct error *error)
{
    const char *id = json_string_member(entry, "service_id");
    if (!id || !*id)
        return fail(error, "the service has no \"service_id\" string; fix the list");
    json_object *audiences = json_member(entry, "audience_service_ids");
    if (audiences &&
        (!json_strings(audiences, &out->audience_ids) || strings_contain(&out->audience_ids, "")))
        return fail(error, "\"audience_service_ids\" of %.64s must be a list of ids; fix the list", id);
    bool stray_space = has_stray_space(id);
    for (size_t i = 0; i < out->audience_ids.count; i++)
        stray_space = stray_space || has_stray_space(out->audience_ids.items[i]);
    if (stray_space) /* no verifier would accept it as an audience */
        return fail(error, "an id of \"%.64s\" starts or ends with a space; fix the list", id);
    out->has_audience_ids = audiences != NULL;
    out->id = string_copy(id);
    out->name = string_copy(json_string_member(entry, "service_name"));
    return true;
}

bool service_select(json_object *document, const struct service_choice *choice, struct service *out,
                    struct error *error)
{
    json_object *list = json_object_get(json_member(document, "services"));
    if (!list && json_has(document, "service_id")) {
        list = must_have(json_object_new_array());
        json_object_array_add(list, json_object_get(document));
    }
    struct service service = { 0 };
    json_object *entry = NULL;
    bool ok = (json_array_length(list) > 0 ||
               fail(error, "it lists no services; expected {\"services\":[{\"service_id\":...}]}")) &&
              choose(list, choice, &entry, &service.guessed, error) && read_entry(entry, &service, error);
    json_object_put(list);
    if (ok)
        *out = service;
    else
        service_free(&service);
    return ok;
}

struct strings service_audiences(const struct service *service)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): a list has no const form */
    struct strings id_alone = { (char **)(uintptr_t)&service->id, 1 };
    return service->audience_ids.count > 0 ? service->audience_ids : id_alone;
}
