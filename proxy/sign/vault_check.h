/* Judges whether a Vault signer can sign: by how its mints go, by what Vault says of our policy, and, where
 * those two leave it open, by a trial mint. */
#pragma once

#include "base/string_list.h"
#include "sign/signer.h"
#include "vault/client.h"

/* How the last mint went on each Vault path that we sign at: one for Transit, one a role for the plugin.
 * The signer works for as long as any of them does. No I/O and no clock. */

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

struct vault_check {
    /* The signer sets these, and zeroes the rest. */
    struct signer *signer;
    struct vault *vault;
    bool needs_update; /* the engine does not take "create" as leave to write */
    bool follows_read; /* each attempt begins with another call, which shows that Vault is reached */
    void (*list_paths)(const struct signer *signer, struct strings *out); /* where it signs, each once */
    /* Mints at `path` for nobody, which leads to one vault_check_trial_ended(). */
    void (*start_trial)(struct signer *signer, const char *path);

    struct mint_record record;
    struct error failure; /* of the last mint that failed */
    enum outcome failure_outcome;
    bool policy_unknown; /* the last time that we asked, Vault would not say what our policy allows */
    char *trial_path;
    unsigned trials; /* in this attempt */
    int64_t trials_began_at;
    struct dependency_waiter hurry; /* brings the next attempt forward */
    bool hurrying;
};

/* Makes the rest of the dependency's attempt, and finishes it. */
void vault_check_run(struct vault_check *check);

/* Takes note of how a caller's mint went. */
void vault_check_observe(struct vault_check *check, const char *path, const struct attempt_result *result);

/* `minted` names what a successful trial left behind in Vault, for the log; NULL if nothing. */
void vault_check_trial_ended(struct vault_check *check, const struct attempt_result *result,
                             const struct minted *minted);

void vault_check_free(struct vault_check *check); /* after its Vault */
