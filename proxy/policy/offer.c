#include "policy/offer.h"

#include "base/json_write.h"
#include "policy/subjects.h"
#include "policy/unverified.h"

const char *caller_prefix(const struct caller *caller)
{
    return caller->issuer && caller->issuer->subject_prefix ? caller->issuer->subject_prefix : "";
}

void offer_free(struct offer *offer)
{
    for (size_t i = 0; i < COUNT_OF(offer->filled); i++) {
        strings_free(&offer->filled[i].texts);
        strings_free(&offer->filled[i].shapes);
    }
    text_free(&offer->subject);
    text_free(&offer->added);
}

static bool fill(const struct rule *rule, json_object *claims, const char *template, enum template_use use,
                 struct text *out, struct error *error)
{
    return template_fill(template, use, claims, out, error) &&
           unverified_check_template(rule, template, use, claims, error);
}

/* Where a list yields a text twice, the item that spells out most of it counts. */
static void add_filled(struct filled_list *filled, struct string_index *seen, const char *text,
                       const char *shape)
{
    if (strings_add_new(&filled->texts, seen, text)) {
        strings_add(&filled->shapes, shape);
        return;
    }
    char **first = &filled->shapes.items[string_index_find(seen, filled->texts.items, text)];
    if (**first && (!*shape || shape_fixed_length(shape) > shape_fixed_length(*first))) {
        memory_free(*first);
        *first = string_copy(shape);
    }
}

static bool fill_list(const struct rule *rule, json_object *claims, uint32_t names, struct offer *out,
                      struct error *error)
{
    const struct granted_list *list = list_of(&rule->grant, names);
    enum template_use use = names == NAMES_SCOPE ? TEMPLATE_SCOPE : TEMPLATE_NAME;
    OWNED_STRING_INDEX seen = { 0 };
    for (size_t i = 0; list->is_template && i < list->items.count; i++) {
        OWNED_TEXT item = { 0 };
        OWNED_STRING shape = list->is_template[i] ? template_shape(list->items.items[i]) : NULL;
        if (!shape)
            text_add(&item, list->items.items[i]);
        else if (!fill(rule, claims, list->items.items[i], use, &item, error))
            return false;
        if ((out->filled_size += item.length) > TEMPLATES_MAX_SIZE)
            return fail(error, "they yield more than %d KiB", TEMPLATES_MAX_SIZE / 1024);
        add_filled(&out->filled[names], &seen, item.data, shape ? shape : "");
    }
    return true;
}

/* All are filled, whatever is asked for, so that no request can get round one that fails. */
static bool fill_all(const struct rule *rule, const struct caller *caller, struct offer *out,
                     struct error *error)
{
    const struct grant *grant = &rule->grant;
    if (!fill_list(rule, caller->claims, NAMES_SCOPE, out, error))
        return fail(error, "scopes: %s", error->text);
    if (!fill_list(rule, caller->claims, NAMES_AUDIENCE, out, error))
        return fail(error, "audiences: %s", error->text);
    if (grant->subject)
        text_add(&out->subject, grant->subject_is_template ? caller_prefix(caller) : grant->subject);
    if (grant->subject_is_template &&
        !fill(rule, caller->claims, grant->subject, TEMPLATE_NAME, &out->subject, error))
        return fail(error, "subject: %s", error->text);
    for (size_t i = 0; i < grant->added_count; i++) {
        const struct added_claim *claim = &grant->added[i];
        text_add(&out->added, ",");
        json_write_string(&out->added, claim->name);
        text_add(&out->added, ":");
        if (!claim->is_template)
            text_add(&out->added, claim->value);
        else if (!fill(rule, caller->claims, claim->value, TEMPLATE_CLAIM, &out->added, error))
            return fail(error, "add_claims.%.80s: %s", claim->name, error->text);
        if (out->filled_size + out->added.length > TEMPLATES_MAX_SIZE)
            return fail(error, "add_claims: they yield more than %d KiB", TEMPLATES_MAX_SIZE / 1024);
    }
    return true;
}

/* For the subject that `name`, which comes from the caller, would give it. */
static bool check_subject(const struct trust_policy *policy, const struct caller *caller, const char *name,
                          const char *reserved, struct error *error)
{
    OWNED_STRING subject = string_join(caller_prefix(caller), name);
    if (same_string(subject, reserved))
        return fail(error, "its subject would be TOKEN_SUBJECT, which anonymous callers get; set the "
                           "issuer's subject_prefix, or another TOKEN_SUBJECT");
    if (!caller->issuer->subject_prefix && subject_prefix_owner(policy, subject))
        return fail(error, "its subject would be one of another issuer's, since it starts with that "
                           "issuer's subject_prefix; give this issuer a prefix too");
    return !subject_is_literal(policy, subject) ||
           fail(error, "its subject would be the one that a rule gives in \"subject\"; set the issuer's "
                       "subject_prefix");
}

static bool check_lists(const struct trust_policy *policy, struct offer *offer, struct error *error)
{
    for (uint32_t names = 0; names < COUNT_OF(offer->filled); names++) {
        const struct filled_list *list = &offer->filled[names];
        for (size_t i = 0; i < list->texts.count; i++)
            if (*list->shapes.items[i] &&
                !overlaps_check(policy, names, list->texts.items[i], list->shapes.items[i],
                                &offer->overlap_steps, error))
                return false;
    }
    return true;
}

bool offer_make(const struct trust_policy *policy, const struct rule *rule, const struct caller *caller,
                const char *reserved, struct offer *out, struct error *error)
{
    const struct grant *grant = out->grant = &rule->grant;
    out->scopes = grant->scopes.is_template ? &out->filled[NAMES_SCOPE].texts : &grant->scopes.items;
    out->audiences =
        grant->audiences.is_template ? &out->filled[NAMES_AUDIENCE].texts : &grant->audiences.items;
    out->actor = grant->subject ? caller->subject : NULL;
    if (!fill_all(rule, caller, out, error))
        return fail(error, "a template of rule %.200s cannot be filled: %s", rule->name, error->text);
    if (grant->subject && !grant->subject_is_template) /* the operator chose it, and not the caller */
        return check_lists(policy, out, error);

    /* Without a subject of the rule's, it is as if by the template ${sub}. */
    const char *name = grant->subject ? out->subject.data + strlen(caller_prefix(caller)) : caller->subject;
    OWNED_STRING shape = grant->subject ? template_shape(grant->subject) : NULL;
    return check_subject(policy, caller, name, reserved, error) && check_lists(policy, out, error) &&
           overlaps_check(policy, names_of_subjects(policy, rule), name, shape ? shape : SHAPE_VALUE,
                          &out->overlap_steps, error);
}
