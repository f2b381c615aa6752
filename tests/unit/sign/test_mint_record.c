#include "runner.h"
#undef fail /* Check has one too */
#include "probes/policies.h"
#include "sign/vault_check.h"

#define OWNED_RECORD CLEANUP(mint_record_free) struct mint_record

static void set_paths(struct mint_record *record, const char *words)
{
    OWNED_STRINGS paths = { 0 };
    strings_add_split(&paths, words, " ");
    mint_record_set_paths(record, &paths);
}

START_TEST(best_is_the_last_that_worked_then_an_unused_one_then_the_oldest_failure)
{
    OWNED_RECORD record = { 0 };
    set_paths(&record, "d c b a");
    mint_record_find(&record, "a")->denied = true;
    mint_record_success(&record, "c", 1);
    mint_record_success(&record, "d", 2);
    int64_t now = 3;
    static const char *const order[] = { "d", "c", "b", "d", "c", "b" };
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        ck_assert_str_eq(mint_record_best(&record)->path, order[i]);
        mint_record_failure(&record, order[i], now++);
    }
    ck_assert_int_eq(mint_record_proven_until(&record), 0);
}

START_TEST(known_failure_casts_doubt_only_when_the_last_success_is_old)
{
    OWNED_RECORD record = { 0 };
    set_paths(&record, "good bad");
    mint_record_success(&record, "good", 1);
    mint_record_failure(&record, "bad", 2);
    ck_assert(record.in_doubt);
    mint_record_success(&record, "good", 3);
    mint_record_failure(&record, "bad", 2 + SIGNER_CHECK_INTERVAL_MS);
    ck_assert(!record.in_doubt);
    mint_record_failure(&record, "bad", 3 + SIGNER_CHECK_INTERVAL_MS);
    ck_assert(record.in_doubt);
}

START_TEST(doubt_leaves_with_the_path_that_failed)
{
    OWNED_RECORD record = { 0 };
    set_paths(&record, "old");
    mint_record_failure(&record, "old", 1);
    set_paths(&record, "old new");
    ck_assert(record.in_doubt);
    set_paths(&record, "new");
    ck_assert(!record.in_doubt);
    mint_record_failure(&record, "old", 2);
    ck_assert(!record.in_doubt);
}

START_TEST(forgotten_failure_is_no_proof)
{
    OWNED_RECORD record = { 0 };
    set_paths(&record, "a");
    mint_record_failure(&record, "a", 1);
    mint_record_forget_failures(&record);
    ck_assert(!mint_record_best(&record)->failing);
    ck_assert_int_eq(mint_record_proven_until(&record), 0);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, best_is_the_last_that_worked_then_an_unused_one_then_the_oldest_failure);
    tcase_add_test(tests, known_failure_casts_doubt_only_when_the_last_success_is_old);
    tcase_add_test(tests, doubt_leaves_with_the_path_that_failed);
    tcase_add_test(tests, forgotten_failure_is_no_proof);
}
