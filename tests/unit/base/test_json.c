#include "base/json.h"
#include "base/json_write.h"
#include "runner.h"

static struct error error;

static json_object *parse(const char *source, const struct json_rules *rules)
{
    OWNED_TEXT text = { 0 };
    text_add(&text, source);
    return json_parse_object(&text, rules, &error);
}

START_TEST(what_json_c_would_let_through_is_refused_with_its_reason)
{
    static const char *const cases[][2] = {
        { "{'a':1}", "double quotes" },
        { "{\"a\":NaN}", "unexpected character" },
        { "{\"a\":1.}", "number" },
        { "{\"a\":-.5}", "number" },
        { "{\"a\":-01}", "number" },
        { "{\"a\":\"\t\"}", "control character" },
        { "{\"a\":\"\xc0\xaf\"}", "UTF-8" },
        { "{\"a\":\"\xed\xa0\x80\"}", "UTF-8" },
        { "{\"sub\":\"a\",\"sub\\u0000x\":\"b\"}", "\\u0000" },
        { "{\"a\":{\"b\":1,\n\"\\u0062\":2}}", "line 2: the key \"b\" is repeated" },
        { "{\n// note\n}", "line 2: JSON has no comments" },
        { "{\"a\":1,}", "comma" },
        { "[]", "expected a JSON object" },
        { "{\"a\":[{},{}]::}", "a colon must follow a key" },
        { "{\"a\"::1}", "a colon must follow a key" },
        { "{} {}", "line 1" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_JSON document = parse(cases[i][0], NULL);
        ck_assert_msg(!document && strstr(error.text, cases[i][1]), "%s: %s", cases[i][0], error.text);
    }
}

START_TEST(every_prefix_of_a_document_is_cut_short_but_garbage_is_not)
{
    const char *whole = "{\"a\":[1.5e3,true,null,\"\\u00e9\\n\xe2\x82\xac\"],\"b\":{}}";
    bool cut_short = false;
    const struct json_rules rules = { .cut_short = &cut_short };
    for (size_t length = 0; length < strlen(whole); length++) {
        OWNED_STRING prefix = strndup(whole, length);
        ck_assert_msg(!parse(prefix, &rules) && cut_short, "%s", prefix);
    }
    ck_assert(!parse("<html>", &rules) && !cut_short);
    OWNED_JSON document = parse(whole, &rules);
    ck_assert_ptr_nonnull(document);
}

static bool nests(size_t depth)
{
    OWNED_TEXT text = { 0 };
    for (size_t i = 0; i < depth; i++)
        text_add(&text, "{\"a\":");
    text_add(&text, "1");
    memset(text_extend(&text, depth), '}', depth);
    OWNED_JSON document = parse(text.data, NULL);
    return document != NULL;
}

START_TEST(the_limits_are_exact)
{
    ck_assert(nests(32));
    ck_assert(!nests(33));
    OWNED_JSON four = parse("{\"a\":[1,2]}", &(struct json_rules){ .max_values = 4 });
    ck_assert_ptr_nonnull(four);
    ck_assert_ptr_null(parse("{\"a\":[1,2,3]}", &(struct json_rules){ .max_values = 4 }));
}

START_TEST(accessors_never_coerce)
{
    OWNED_JSON document =
        parse("{\"text\":\"123\",\"huge\":1e999,\"wide\":99999999999999999999,\"half\":7.5}", NULL);
    int64_t number = 0;
    ck_assert(!json_seconds(json_member(document, "text"), &number));
    ck_assert(!json_seconds(json_member(document, "huge"), &number));
    ck_assert(!json_integer(json_member(document, "wide"), &number));
    ck_assert(!json_integer(json_member(document, "half"), &number));
    ck_assert(json_seconds(json_member(document, "half"), &number) && number == 7);
    ck_assert(!json_is_true(json_member(document, "text")));
    ck_assert_ptr_null(json_string_member(document, "half"));
    ck_assert_uint_eq(json_array_length(document), 0);
}

START_TEST(strings_are_written_as_text_whatever_they_hold)
{
    OWNED_TEXT out = { 0 };
    json_write_string(&out, "a\"\\\n\x01\x7f<>&/\xc3\xa9\xff\u2028");
    ck_assert_str_eq(out.data, "\"a\\\"\\\\\\n\\u0001\\u007f\\u003c\\u003e\\u0026/\xc3\xa9\\ufffd\\u2028\"");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, what_json_c_would_let_through_is_refused_with_its_reason);
    tcase_add_test(tests, every_prefix_of_a_document_is_cut_short_but_garbage_is_not);
    tcase_add_test(tests, the_limits_are_exact);
    tcase_add_test(tests, accessors_never_coerce);
    tcase_add_test(tests, strings_are_written_as_text_whatever_they_hold);
}
