#include "net/form.h"

#include <event2/http.h>

void form_free(struct form *form)
{
    strings_free(&form->names);
    strings_free(&form->values);
}

static bool add_decoded(struct strings *list, const char *encoded)
{
    size_t length = strlen(encoded);
    /* A JWT, which is most of a form, has nothing to decode. */
    char *decoded =
        strpbrk(encoded, "%+") ? must_have(evhttp_uridecode(encoded, 1, &length)) : string_copy(encoded);
    strings_take(list, decoded);
    return strlen(decoded) == length;
}

bool form_parse(const char *encoded, struct form *out, struct error *error)
{
    OWNED_STRING copy = string_copy(encoded);
    char *rest = NULL;
    for (char *field = strtok_r(copy, "&", &rest); field; field = strtok_r(NULL, "&", &rest)) {
        if (out->names.count == FORM_MAX_FIELDS)
            return fail(error, "more than %d parameters", FORM_MAX_FIELDS);
        char *value = field + strcspn(field, "=");
        if (*value)
            *value++ = '\0';
        bool name_ok = add_decoded(&out->names, field);
        if (!add_decoded(&out->values, value) || !name_ok)
            return fail(error, "a parameter holds %%00");
    }
    return true;
}

static bool gives_value(const struct form *form, size_t field, const char *name)
{
    return same_string(form->names.items[field], name) && *form->values.items[field];
}

const char *form_value(const struct form *form, const char *name)
{
    for (size_t i = 0; i < form->names.count; i++)
        if (gives_value(form, i, name))
            return form->values.items[i];
    return NULL;
}

void form_values(const struct form *form, const char *name, struct strings *out)
{
    for (size_t i = 0; i < form->names.count; i++)
        if (gives_value(form, i, name))
            strings_add(out, form->values.items[i]);
}
