#include "keys/key_store.h"

void key_store_read(struct key_store *store, store_done *done)
{
    store->done = done;
    store->read(store);
}

void key_store_write(struct key_store *store, const char *contents, int64_t revoked_at, store_done *done)
{
    store->done = done;
    store->write(store, contents, revoked_at);
}

void store_report(struct key_store *store, enum outcome outcome, const char *error)
{
    store->done(&(struct store_result){ .attempt = { .outcome = outcome, .error = error } }, store->arg);
}

void store_report_read(struct key_store *store, const struct text *contents, int64_t revoked_at,
                       enum restore_risk risk)
{
    struct store_result result = {
        .attempt.outcome = OUTCOME_OK, .found = contents, .revoked_at = revoked_at, .risk = risk
    };
    store->done(&result, store->arg);
}
