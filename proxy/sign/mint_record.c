#include "sign/mint_record.h"

#include <stdlib.h>

#include "probes/policies.h"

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
