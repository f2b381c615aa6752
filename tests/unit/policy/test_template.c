#include "../jose/documents.h"
#include "policy/template.h"

static const struct {
    enum template_use use;
    const char *template, *cause;
} malformed[] = {
    { TEMPLATE_NAME, "$a", "refers to no claim" },
    { TEMPLATE_NAME, "${a", "not closed" },
    { TEMPLATE_NAME, "${a${b}}", "not closed" },
    { TEMPLATE_NAME, "${}", "may not be empty" },
    { TEMPLATE_NAME, "${ a }", "with a space" },
    { TEMPLATE_NAME, "${/a~}", "JSON pointer" },
    { TEMPLATE_NAME, "${a}${b}", "between two references" },
    { TEMPLATE_SCOPE, "${a}:read", "start with literal text" },
    { TEMPLATE_SCOPE, "a ${a}", "one scope" },
    { TEMPLATE_SCOPE, "a:${a} admin", "one scope" },
};

START_TEST(a_malformed_template_is_told_why)
{
    struct error error;
    ck_assert(!template_check(malformed[_i].template, malformed[_i].use, &error));
    ASSERT_MENTIONS(error.text, malformed[_i].cause);
}

static const struct {
    enum template_use use;
    const char *template, *claims, *yields, *cause;
} fills[] = {
    { TEMPLATE_SCOPE, "t:${a}:${/b/0}!", "{'a':'x','b':[-7]}", "t:x:-7!", NULL },
    { TEMPLATE_SCOPE, "t:${a}", "{'a':'${b}','b':'x'}", "t:${b}", NULL },
    { TEMPLATE_SCOPE, "t:${a}:${b}", "{'a':'x','b':'y:z'}", "t:x:y:z", NULL },
    { TEMPLATE_SCOPE, "t:${a}:${b}", "{'a':'x:y','b':'z'}", NULL, "parts it from the next" },
    { TEMPLATE_SCOPE, "t:${a}", "{'a':'x admin'}", NULL, "no scope may" },
    { TEMPLATE_SCOPE, "t:${a}", "{'a':'é'}", NULL, "no scope may" },
    { TEMPLATE_NAME, "${a}é${b}", "{'a':'è','b':'z'}", "èéz", NULL },
    { TEMPLATE_NAME, "${a}é${b}", "{'a':'é','b':'z'}", NULL, "parts it from the next" },
    { TEMPLATE_NAME, "${a}", "{'a':'x\\r\\ny'}", NULL, "control character" },
    { TEMPLATE_NAME, "${a}", "{'a':'x '}", NULL, "a space" },
    { TEMPLATE_NAME, "${a}", "{}", NULL, "absent" },
    { TEMPLATE_NAME, "${a}", "{'a':''}", NULL, "neither" },
    { TEMPLATE_NAME, "${a}", "{'a':true}", NULL, "neither" },
    { TEMPLATE_NAME, "${a}", "{'a':1.0}", NULL, "neither" },
    { TEMPLATE_NAME, "${a}", "{'a':['x']}", NULL, "neither" },
    { TEMPLATE_CLAIM, "${a}", "{'a':[1,true]}", "[1,true]", NULL },
    { TEMPLATE_CLAIM, "${a}", "{'a':null}", "null", NULL },
    { TEMPLATE_CLAIM, "${a}", "{}", NULL, "absent" },
    { TEMPLATE_CLAIM, "${a}${b}", "{'a':'\\'','b':1}", "\"\\\"1\"", NULL },
    { TEMPLATE_CLAIM, "x${a}", "{'a':[1]}", NULL, "neither" },
};

START_TEST(a_value_stays_in_its_place)
{
    struct error error;
    OWNED_TEXT json = { 0 };
    add_json(&json, fills[_i].claims);
    OWNED_JSON claims = json_parse_object(&json, NULL, &error);
    ck_assert(claims && template_check(fills[_i].template, fills[_i].use, &error));
    OWNED_TEXT out = { 0 };
    bool filled = template_fill(fills[_i].template, fills[_i].use, claims, &out, &error);
    ck_assert_pstr_eq(filled ? out.data : NULL, fills[_i].yields);
    if (!filled)
        ASSERT_MENTIONS(error.text, fills[_i].cause);
}

static const struct {
    const char *template, *text;
    bool yields;
} texts[] = {
    { "t:${a}-admin", "t:x-admin", true },
    { "t:${a}-admin", "t:x-admin-admin", true },
    { "t:${a}-admin", "t:-admin", false },
    { "t:${a}-admin", "t:in", false },
    { "t:${a}-admin", "t:x-admins", false },
    { "${a}:${b}", "x:y:z", true },
    { "${a}:${b}", "x:", false },
    { "${a}:${b}", ":y:z", false },
    { "${a}-x-${b}", "a-b-x-c", false },
    { "${a}é${b}", "èéz", true },
    { "https://${a}.test", "https://x.y.test", true },
    { "https://${a}.test", "https://x/y.test", false },
    { "https://x/${a}.test", "https://x/y/z.test", true },
};

START_TEST(a_shape_yields_only_what_its_template_can_be_filled_to)
{
    OWNED_STRING shape = template_shape(texts[_i].template);
    ck_assert_int_eq(shape_yields(shape, texts[_i].text), texts[_i].yields);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_malformed_template_is_told_why, 0, COUNT_OF(malformed));
    tcase_add_loop_test(tests, a_value_stays_in_its_place, 0, COUNT_OF(fills));
    tcase_add_loop_test(tests, a_shape_yields_only_what_its_template_can_be_filled_to, 0, COUNT_OF(texts));
}
