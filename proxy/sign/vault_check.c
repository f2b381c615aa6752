#include "sign/vault_check.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "probes/policies.h"
#include "vault/client.h"

void mint_record_free(struct mint_record *record)
{
    for (size_t i = 0; i < record->count; i++)
        memory_free(record->paths[i].path);
    memory_free(record->paths);
    *record = (struct mint_record){ 0 };
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct mint_path *)a)->path, ((const struct mint_path *)b)->path);
}

static int compare_with_path(const void *path, const void *entry)
{
    return strcmp(path, ((const struct mint_path *)entry)->path);
}

struct mint_path *mint_record_find(const struct mint_record *record, const char *path)
{
    if (record->count == 0)
        return NULL;
    return bsearch(path, record->paths, record->count, sizeof *record->paths, compare_with_path);
}

void mint_record_set_paths(struct mint_record *record, const struct strings *paths)
{
    struct mint_record fresh = { .paths = memory_new(paths->count + 1, sizeof *fresh.paths) };
    for (; fresh.count < paths->count; fresh.count++) {
        const struct mint_path *known = mint_record_find(record, paths->items[fresh.count]);
        struct mint_path *entry = &fresh.paths[fresh.count];
        if (known)
            *entry = *known;
        entry->path = string_copy(paths->items[fresh.count]);
        fresh.in_doubt |= entry->failing && record->in_doubt;
    }
    qsort(fresh.paths, fresh.count, sizeof *fresh.paths, by_path);
    mint_record_free(record);
    *record = fresh;
}

void mint_record_success(struct mint_record *record, const char *path, int64_t now)
{
    struct mint_path *entry = mint_record_find(record, path);
    if (!entry)
        return;
    *entry = (struct mint_path){ .path = entry->path, .tried_at = now };
    record->in_doubt = false;
}

void mint_record_failure(struct mint_record *record, const char *path, int64_t now)
{
    struct mint_path *entry = mint_record_find(record, path);
    if (!entry)
        return;
    bool news = !entry->failing;
    entry->failing = true;
    entry->tried_at = now;
    /* Else the callers of one broken role could have us make a trial for each of their requests. */
    record->in_doubt |= news || now >= mint_record_proven_until(record);
}

void mint_record_forget_failures(struct mint_record *record)
{
    for (size_t i = 0; i < record->count; i++) {
        struct mint_path *entry = &record->paths[i];
        if (entry->failing)
            *entry = (struct mint_path){ .path = entry->path, .denied = entry->denied };
    }
}

static bool is_better(const struct mint_path *a, const struct mint_path *b)
{
    if (a->failing != b->failing)
        return b->failing;
    return a->failing ? a->tried_at < b->tried_at : a->tried_at > b->tried_at;
}

const struct mint_path *mint_record_best(const struct mint_record *record)
{
    const struct mint_path *best = NULL;
    for (size_t i = 0; i < record->count; i++)
        if (!record->paths[i].denied && (!best || is_better(&record->paths[i], best)))
            best = &record->paths[i];
    return best;
}

int64_t mint_record_proven_until(const struct mint_record *record)
{
    const struct mint_path *best = mint_record_best(record);
    return best && !best->failing && best->tried_at ? best->tried_at + SIGNER_CHECK_INTERVAL_MS : 0;
}

enum {
    MAX_TRIALS = 32,        /* in one attempt, each of another path; the next attempt goes on from there */
    FRESH_FAILURE_MS = 500, /* a trial so soon after a failure would tell nothing new */
};

static void update_paths(struct vault_check *check)
{
    OWNED_STRINGS paths = { 0 };
    check->list_paths(check->signer, &paths);
    mint_record_set_paths(&check->record, &paths);
}

static bool every_path_fails(const struct vault_check *check)
{
    const struct mint_path *best = mint_record_best(&check->record);
    return check->record.count > 0 && (!best || best->failing);
}

static void record_result(struct vault_check *check, const char *path, const struct attempt_result *result)
{
    if (result->outcome == OUTCOME_OK) {
        if (check->signer->dependency->machine.failing)
            mint_record_forget_failures(&check->record);
        mint_record_success(&check->record, path, clock_monotonic_ms());
        return;
    }
    mint_record_failure(&check->record, path, clock_monotonic_ms());
    error_set(&check->failure, "%s", result->error);
    /* It is only repeated once Vault has answered another call, so it is no reason to end the process. */
    check->failure_outcome = result->outcome == OUTCOME_TRANSIENT ? OUTCOME_TRANSIENT : OUTCOME_FIXABLE;
}

static void on_hurried(void *arg)
{
    struct vault_check *check = arg;
    check->hurrying = false;
}

void vault_check_observe(struct vault_check *check, const char *path, const struct attempt_result *result)
{
    struct dependency *dependency = check->signer->dependency;
    bool ok = result->outcome == OUTCOME_OK;
    const struct mint_path *known = mint_record_find(&check->record, path);
    if (!known || (!ok && !known->failing)) /* the trust file may have changed since the last attempt */
        update_paths(check);
    record_result(check, path, result);
    if (ok || every_path_fails(check)) {
        dependency_observe(dependency, result);
    } else if (check->record.in_doubt && !dependency->machine.failing && !check->hurrying) {
        /* One role's fault must not take the pod from every other caller, so a trial of another decides. */
        check->hurry = (struct dependency_waiter){ .wake = on_hurried,
                                                   .arg = check,
                                                   .deadline = clock_monotonic_ms() + MINT_TIMEOUT_MS };
        check->hurrying = dependency_await(dependency, &check->hurry);
    }
}

static void pass(struct vault_check *check)
{
    /* If only mints show that the token lives, the next attempt is due when the last one gets too old. */
    int64_t proof_ms = mint_record_proven_until(&check->record) - clock_monotonic_ms();
    struct attempt_result result = { .outcome = OUTCOME_OK,
                                     .refresh_ms = check->policy_unknown && proof_ms > 0 ? proof_ms : 0 };
    dependency_finish(check->signer->dependency, &result);
}

static void try_next_path(struct vault_check *check)
{
    struct dependency *dependency = check->signer->dependency;
    const struct mint_path *best = mint_record_best(&check->record);
    bool spent = check->trials == MAX_TRIALS || dependency->machine.stopped ||
                 clock_monotonic_ms() - check->trials_began_at >= MINT_TIMEOUT_MS;
    if (spent || !best || (best->failing && best->tried_at > check->trials_began_at - FRESH_FAILURE_MS)) {
        dependency_finish(dependency, &(struct attempt_result){ .outcome = check->failure_outcome,
                                                                .error = check->failure.text });
        return;
    }
    check->trials++;
    check->trial_path = string_copy(best->path);
    check->start_trial(check->signer, check->trial_path);
}

void vault_check_trial_ended(struct vault_check *check, const struct attempt_result *result,
                             const struct minted *minted)
{
    OWNED_STRING path = check->trial_path;
    check->trial_path = NULL;
    record_result(check, path, result);
    bool ok = result->outcome == OUTCOME_OK;
    if (ok)
        LOG(LOG_LEVEL_INFO, "trial mint discarded", LOG_STRING("path", path),
            LOG_STRING("jti", minted ? minted->claims->jti : NULL),
            LOG_STRING("request_id", minted ? minted->id : NULL));
    else
        LOG(LOG_LEVEL_WARN, "trial mint failed", LOG_STRING("path", path),
            LOG_STRING("error", result->error));
    bool caller_was_served =
        mint_record_proven_until(&check->record) > check->trials_began_at + SIGNER_CHECK_INTERVAL_MS;
    if (ok || caller_was_served)
        pass(check);
    else
        try_next_path(check);
}

/* False if it has finished the attempt. */
static bool accept_denials(struct vault_check *check, const struct strings *denied)
{
    struct dependency *dependency = check->signer->dependency;
    for (size_t i = 0; i < check->record.count; i++)
        check->record.paths[i].denied = false;
    for (size_t i = 0; i < denied->count; i++) {
        struct mint_path *entry = mint_record_find(&check->record, denied->items[i]);
        if (entry)
            entry->denied = true;
    }
    /* One rule's missing policy must not take the pod from every other caller; `check` still fails on it. */
    bool blocks = !mint_record_best(&check->record) || dependency->loop->single_attempt;
    for (size_t i = 0; i < denied->count; i++) {
        if (!mint_record_find(&check->record, denied->items[i]))
            continue;
        struct error error;
        vault_explain_denial(denied->items[i], &error);
        if (blocks) {
            dependency_finish(dependency,
                              &(struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error.text });
            return false;
        }
        LOG(LOG_LEVEL_ERROR, "a role cannot be used", LOG_STRING("error", error.text));
    }
    return true;
}

static void on_capabilities(const struct vault_reply *reply, const struct strings *denied, void *arg)
{
    static const struct strings none = { 0 };
    struct vault_check *check = arg;
    struct dependency *dependency = check->signer->dependency;
    bool was_unknown = check->policy_unknown;
    /* A gateway may bar only sys/. A trial shows that, but the `check` command makes none. */
    bool may_sign =
        reply->problem == VAULT_FINE ||
        (reply->problem == VAULT_BARRED && (check->follows_read || !dependency->loop->single_attempt));
    check->policy_unknown = may_sign && !denied;
    if (!may_sign) {
        struct attempt_result result = vault_reply_result(reply);
        dependency_finish(dependency, &result);
        return;
    }
    if (!accept_denials(check, denied ? denied : &none))
        return;

    /* A token that may only sign gets the same refusal as a dead one. If the refusal is new, the token may
     * have died since the last mint. */
    int64_t now = clock_monotonic_ms();
    bool unproven =
        check->policy_unknown && check->record.count > 0 &&
        (!was_unknown || dependency->machine.failing || now >= mint_record_proven_until(&check->record));
    if (dependency->loop->single_attempt) { /* the `check` command promises to mint nothing */
        check->signer->unproven = unproven;
        pass(check);
    } else if (unproven || check->record.in_doubt || every_path_fails(check)) {
        check->trials = 0;
        check->trials_began_at = now;
        try_next_path(check);
    } else {
        pass(check);
    }
}

void vault_check_run(struct vault_check *check)
{
    OWNED_STRINGS paths = { 0 };
    check->list_paths(check->signer, &paths);
    mint_record_set_paths(&check->record, &paths);
    if (paths.count == 0) /* a trust file without rules: Vault must still answer, and wants a path */
        strings_add(&paths, "sys/capabilities-self");
    struct vault_question question = { .paths = &paths,
                                       .needs_update = check->needs_update,
                                       .deadline = clock_monotonic_ms() + MINT_TIMEOUT_MS };
    vault_ask_capabilities(check->vault, &question, on_capabilities, check);
}

void vault_check_free(struct vault_check *check)
{
    mint_record_free(&check->record);
}
