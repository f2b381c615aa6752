/* How the last mint went on each Vault path that we sign at: one for Transit, one a role for the plugin.
 * The signer works for as long as any of them does. No I/O and no clock. */
#pragma once

#include "base/string_list.h"

struct mint_path {
    char *path;
    bool denied; /* by our policy, when Vault was last asked */
    bool failing;
    int64_t tried_at; /* 0 for never */
};

/* It starts zeroed. */
struct mint_record {
    struct mint_path *paths; /* sorted */
    size_t count;
    bool in_doubt; /* a mint has failed, and nothing shows that the fault is only that path's */
};

void mint_record_free(struct mint_record *record);

/* Keeps what is known of these paths, and forgets all others. */
void mint_record_set_paths(struct mint_record *record, const struct strings *paths);
struct mint_path *mint_record_find(const struct mint_record *record, const char *path);

/* Both ignore a path that is not in the record. */
void mint_record_success(struct mint_record *record, const char *path, int64_t now);
void mint_record_failure(struct mint_record *record, const char *path, int64_t now);

/* After an outage of the whole signer, which says nothing against any one path. */
void mint_record_forget_failures(struct mint_record *record);

/* The path most likely to work: the one that did so last, else an unused one, else the one that failed
 * longest ago. NULL if all are denied. */
const struct mint_path *mint_record_best(const struct mint_record *record);

/* Until when the last success shows that the signer works; 0 if none does. */
int64_t mint_record_proven_until(const struct mint_record *record);
