#include "runner.h"
#undef fail /* Check has one too */
#include "sign/transit.h"

enum { SETTLE_S = 90 };

/* Three Ed25519 versions, made at 0, 1000 and 1020 s and listed out of order, as Vault's map may be. */
#define ENTRY(number, first_letter, time)                                                             \
    "\"" number "\":{\"public_key\":\"" first_letter "1qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo=\"," \
    "\"creation_time\":\"1970-01-01T" time "\"}"
#define V2 ENTRY("2", "A", "00:00:00Z")
#define V9 ENTRY("9", "B", "01:16:40.123456789+01:00")
#define V10 ENTRY("10", "C", "00:17:00Z")
#define KEYS "\"keys\":{" V10 "," V2 "," V9 "}"

static bool update(struct transit_key *key, const char *written, struct error *error)
{
    OWNED_JSON data = json_tokener_parse(written);
    ck_assert_ptr_nonnull(data);
    return transit_key_update(key, data, 0, error);
}

static const struct {
    const char *data;
    int64_t now;
    int64_t version;
} choices[] = {
    { "{" KEYS "}", -5, 2 },
    { "{" KEYS "}", 1000 + SETTLE_S, 2 },
    { "{" KEYS "}", 1000 + SETTLE_S + 1, 9 },
    { "{" KEYS "}", 1020 + SETTLE_S, 9 },
    { "{" KEYS "}", 1020 + SETTLE_S + 1, 10 },
    { "{" KEYS ",\"min_encryption_version\":9}", 1020, 9 },
    { "{" KEYS ",\"min_encryption_version\":10}", 1020, 10 },
};

START_TEST(newest_settled_version_signs_or_else_the_oldest_allowed)
{
    CLEANUP(transit_key_free) struct transit_key key = { 0 };
    struct error error;
    ck_assert(update(&key, choices[_i].data, &error));
    ck_assert_int_eq(transit_key_signing_version(&key, choices[_i].now, 0, SETTLE_S)->number,
                     choices[_i].version);
}

START_TEST(retired_versions_are_published_until_vault_drops_them)
{
    CLEANUP(transit_key_free) struct transit_key key = { 0 };
    struct error error;
    OWNED_JWKS before = { 0 };
    OWNED_JWKS after = { 0 };
    ck_assert(update(&key, "{" KEYS ",\"min_encryption_version\":10}", &error));
    transit_key_public_set(&key, &before);
    ck_assert(update(&key, "{\"keys\":{" V10 "}}", &error));
    transit_key_public_set(&key, &after);
    ck_assert_uint_eq(before.count, 3);
    ck_assert_uint_eq(after.count, 1);
    ck_assert_str_eq(after.keys[0].kid, before.keys[0].kid);
}

static const struct {
    const char *data;
    bool changed;
} rereads[] = {
    { "{\"keys\":{" V2 "," V9 "," V10 "},\"min_encryption_version\":10}", false },
    { "{\"keys\":{" V9 "," V10 "}}", true },
    { "{\"keys\":{" V2 "," V9 "," ENTRY("10", "D", "00:17:00Z") "}}", true },
    { "{\"keys\":{" V2 "," V9 "," V10 "," ENTRY("11", "D", "00:18:00Z") "}}", true },
};

START_TEST(only_other_public_keys_are_a_change)
{
    CLEANUP(transit_key_free) struct transit_key key = { 0 };
    struct error error;
    ck_assert(update(&key, "{" KEYS "}", &error) && key.changed);
    ck_assert(update(&key, rereads[_i].data, &error));
    ck_assert_int_eq(key.changed, rereads[_i].changed);
}

static const struct {
    const char *data;
    const char *cause;
} defects[] = {
    { "{}", "lists no versions" },
    { "{\"keys\":[]}", "lists no versions" },
    { "{\"keys\":{}}", "no version may sign" },
    { "{" KEYS ",\"min_encryption_version\":11}", "no version may sign" },
    { "{\"keys\":{" V2 ",\"3\":1700000000}}", "no public key" },
    { "{\"keys\":{" ENTRY("0", "A", "00:00:00Z") "}}", "no valid number" },
    { "{\"keys\":{" ENTRY("1x", "A", "00:00:00Z") "}}", "no valid number" },
    { "{\"keys\":{" ENTRY("1", "A", "noon") "}}", "creation time" },
    { "{\"keys\":{" ENTRY("1", "AAAAA", "00:00:00Z") "}}", "unusable" },
    { "{\"keys\":{" ENTRY("1", "!", "00:00:00Z") "}}", "unusable" },
};

START_TEST(bad_reply_leaves_the_key_alone)
{
    CLEANUP(transit_key_free) struct transit_key key = { 0 };
    struct error error;
    ck_assert(update(&key, "{" KEYS "}", &error));
    ck_assert(!update(&key, defects[_i].data, &error));
    ck_assert_msg(strstr(error.text, defects[_i].cause), "%s", error.text);
    ck_assert_uint_eq(key.count, 3);
}

START_TEST(many_new_versions_are_imported_in_steps)
{
    CLEANUP(transit_key_free) struct transit_key key = { 0 };
    struct error error;
    OWNED_TEXT data = { 0 };
    text_add(&data, "{\"keys\":{" V2);
    for (int number = 3; number <= 1201; number++)
        text_add_format(&data, "," ENTRY("%d", "A", "00:00:00Z"), number);
    text_add(&data, "}}");
    ck_assert(update(&key, "{\"keys\":{" V2 "}}", &error));
    for (int step = 0; step < 2; step++) {
        ck_assert(update(&key, data.data, &error) && key.partial);
        ck_assert_uint_eq(key.count, 1);
    }
    ck_assert(update(&key, data.data, &error) && !key.partial && key.changed);
    ck_assert_uint_eq(key.count, 1200);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, newest_settled_version_signs_or_else_the_oldest_allowed, 0, COUNT_OF(choices));
    tcase_add_test(tests, many_new_versions_are_imported_in_steps);
    tcase_add_test(tests, retired_versions_are_published_until_vault_drops_them);
    tcase_add_loop_test(tests, only_other_public_keys_are_a_change, 0, COUNT_OF(rereads));
    tcase_add_loop_test(tests, bad_reply_leaves_the_key_alone, 0, COUNT_OF(defects));
}
