#include <event2/http.h>

#include "fuzz.h"
#include "net/form.h"

static void add_field(struct text *out, const char *name, const char *value)
{
    OWNED_STRING encoded_name = evhttp_uriencode(name, -1, 1);
    OWNED_STRING encoded_value = evhttp_uriencode(value, -1, 0);
    text_add_format(out, "%s=%s&", encoded_name, encoded_value);
}

static void check_round_trip(const struct form *form)
{
    OWNED_TEXT encoded = { 0 };
    for (size_t i = 0; i < form->names.count; i++)
        add_field(&encoded, form->names.items[i], form->values.items[i]);
    OWNED_FORM again = { 0 };
    struct error error;
    REQUIRE(form_parse(text_string(&encoded), &again, &error) && again.names.count == form->names.count);
    for (size_t i = 0; i < form->names.count; i++) {
        REQUIRE(same_string(again.names.items[i], form->names.items[i]));
        REQUIRE(same_string(again.values.items[i], form->values.items[i]));
    }
}

void fuzz(const struct text *input)
{
    OWNED_STRINGS fields = { 0 };
    strings_add_split(&fields, input->data, "&");
    OWNED_FORM form = { 0 };
    struct error error = { "" };
    bool accepted = form_parse(input->data, &form, &error);
    REQUIRE(accepted == (fields.count <= FORM_MAX_FIELDS && !strstr(input->data, "%00")));
    if (!accepted) {
        require_reason(error.text);
        return;
    }
    REQUIRE(form.names.count == fields.count && form.values.count == fields.count);
    check_round_trip(&form);
    if (fields.count > 0) {
        OWNED_STRINGS values = { 0 };
        const char *last = form.values.items[fields.count - 1];
        form_values(&form, form.names.items[fields.count - 1], &values);
        REQUIRE(!strings_contain(&values, ""));
        REQUIRE(!*last || (values.count > 0 && same_string(values.items[values.count - 1], last)));
    }
}
