#include <locale.h>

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
        { "{\"a\":[1}}", "bracket" },
        { "{\"a\":[1 2]}", "comma" },
        { "{\"a\" 1}", "colon" },
        { "{\"a\":}", "a value" },
        { "{1:2}", "a key" },
        { "{\"a\":\"\\ud800\\u0000\"}", "\\u0000" },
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

/* json-c's own parser takes U+1D800 to U+1DFFF, and their like in each plane, for surrogates. */
START_TEST(every_surrogate_pair_is_its_own_character)
{
    ck_assert_ptr_nonnull(setlocale(LC_CTYPE, "C.UTF-8"));
    for (unsigned high = 0; high < 0x400; high++) {
        OWNED_TEXT source = { 0 };
        wchar_t characters[0x400 + 1] = { 0 };
        text_add(&source, "{\"a\":\"");
        for (unsigned low = 0; low < 0x400; low++) {
            text_add_format(&source, "\\u%x\\u%X", 0xd800 + high, 0xdc00 + low);
            characters[low] = (wchar_t)(0x10000 + high * 0x400 + low);
        }
        text_add(&source, "\"}");
        OWNED_STRING expected = string_format("%ls", characters);
        OWNED_JSON document = parse(source.data, &(struct json_rules){ .refuse_lone_surrogates = true });
        ck_assert_msg(same_string(json_string_member(document, "a"), expected), "after \\u%x", 0xd800 + high);
    }
}

START_TEST(a_lone_surrogate_is_refused_or_replaced)
{
    static const char *const cases[][2] = {
        { "\\ud800", "\ufffd" },
        { "\\udfff", "\ufffd" },
        { "\\ud800x", "\ufffdx" },
        { "\\ud800\\n", "\ufffd\n" },
        { "\\ud800\\u0041", "\ufffdA" },
        { "\\udc00\\ud800", "\ufffd\ufffd" },
        { "\\ud800\\ud800\\udc00", "\ufffd\U00010000" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        OWNED_STRING as_value = string_format("{\"a\":\"%s\"}", cases[i][0]);
        OWNED_STRING as_key = string_format("{\"%s\":1}", cases[i][0]);
        const struct json_rules strict = { .refuse_lone_surrogates = true };
        ck_assert(!parse(as_value, &strict) && !parse(as_key, &strict) && strstr(error.text, "surrogate"));
        OWNED_JSON document = parse(as_value, NULL);
        ck_assert_str_eq(json_string_member(document, "a"), cases[i][1]);
    }
}

START_TEST(no_control_character_survives_in_json_or_in_an_error)
{
    const char *hostile = "\xc2\x80\xc2\x9f\u00a0\u2029";
    OWNED_TEXT out = { 0 };
    json_write_string(&out, hostile);
    ck_assert_str_eq(out.data, "\"\\u0080\\u009f\u00a0\\u2029\"");
    error_set(&error, "%s\x9b.", hostile);
    ck_assert_str_eq(error.text, "  \u00a0  .");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_surrogate_pair_is_its_own_character);
    tcase_add_test(tests, a_lone_surrogate_is_refused_or_replaced);
    tcase_add_test(tests, no_control_character_survives_in_json_or_in_an_error);
    tcase_add_test(tests, what_json_c_would_let_through_is_refused_with_its_reason);
    tcase_add_test(tests, every_prefix_of_a_document_is_cut_short_but_garbage_is_not);
    tcase_add_test(tests, the_limits_are_exact);
    tcase_add_test(tests, accessors_never_coerce);
    tcase_add_test(tests, strings_are_written_as_text_whatever_they_hold);
}
