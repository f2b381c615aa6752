/* A revocation may name any claim, and no replica remembers what it issued. So a token lists the claims of
 * its ancestors, each with only those that differ from the token after it. No signature is among them. */
#include "policy/ancestors.h"

#include "base/json_write.h"
#include "policy/rules.h"

size_t ancestors_count(json_object *claims)
{
    return json_array_length(json_member(claims, ANCESTORS_CLAIM));
}

bool ancestors_add(json_object *parent, struct text *payload)
{
    struct error error;
    OWNED_JSON child = json_parse_object(payload, NULL, &error);
    if (!child)
        return false;
    text_truncate(payload, payload->length - strlen("}"));
    text_add(payload, ",\"" ANCESTORS_CLAIM "\":[{");
    JSON_FOREACH(member, parent) {
        const char *name = json_object_iter_peek_name(&member);
        json_object *value = json_object_iter_peek_value(&member);
        if (same_string(name, ANCESTORS_CLAIM) ||
            (json_has(child, name) && json_object_equal(value, json_member(child, name))))
            continue;
        json_write_name(payload, name);
        text_add(payload, json_as_text(value));
    }
    text_add(payload, "}");
    for (size_t i = 0; i < ancestors_count(parent); i++) {
        text_add(payload, ",");
        text_add(payload, json_as_text(json_object_array_get_idx(json_member(parent, ANCESTORS_CLAIM), i)));
    }
    text_add(payload, "]}");
    return true;
}

static void overlay(json_object *claims, json_object *changes)
{
    if (!json_object_is_type(changes, json_type_object))
        return;
    JSON_FOREACH(member, changes)
        json_object_object_add(claims, json_object_iter_peek_name(&member),
                               json_object_get(json_object_iter_peek_value(&member)));
}

const struct rule *ancestors_find_revocation(const struct trust_policy *policy, json_object *claims,
                                             size_t *steps)
{
    const struct rule *entry = rules_find_revocation(policy, claims, NULL, steps);
    size_t count = policy && policy->revocation_count > 0 ? ancestors_count(claims) : 0;
    if (entry || count == 0)
        return entry;
    json_object *ancestor = must_have(json_object_new_object());
    overlay(ancestor, claims);
    for (size_t i = 0; !entry && i < count; i++) {
        overlay(ancestor, json_object_array_get_idx(json_member(claims, ANCESTORS_CLAIM), i));
        entry = rules_find_revocation(policy, ancestor, NULL, steps);
    }
    json_object_put(ancestor); /* not json_release(), which would wipe the strings that it shares */
    return entry;
}
