/* The input is the metadata service's list. */
#include "fuzz.h"
#include "metadata/service.h"

static void check_service(const struct service *service, const struct service_choice *choice)
{
    REQUIRE(service->id && *service->id && !strings_contain(&service->audience_ids, ""));
    REQUIRE(service->has_audience_ids || service->audience_ids.count == 0);
    REQUIRE(!service->guessed || (choice->may_guess && !choice->wanted));
    REQUIRE(!choice->wanted || same_string(service->id, choice->wanted) ||
            same_string(service->name, choice->wanted));
}

static void check_choice(json_object *document, struct service_choice choice)
{
    CLEANUP(service_free) struct service service = { 0 };
    struct error error = { "" };
    if (!service_select(document, &choice, &service, &error)) {
        require_reason(error.text);
        REQUIRE(!service.id);
        return;
    }
    check_service(&service, &choice);

    /* A refresh asks by id, and must get that service or none. */
    CLEANUP(service_free) struct service again = { 0 };
    choice = (struct service_choice){ .wanted = service.id, .pinned = true };
    REQUIRE(!service_select(document, &choice, &again, &error) || same_string(again.id, service.id));
}

void fuzz(const struct text *input)
{
    struct error error;
    OWNED_JSON document =
        json_parse_object(input, &(struct json_rules){ .allow_repeated_keys = true }, &error);
    if (!document)
        return;
    check_choice(document, (struct service_choice){ .may_guess = false });
    check_choice(document, (struct service_choice){ .may_guess = true });
    check_choice(document, (struct service_choice){ .wanted = "b" });
}
