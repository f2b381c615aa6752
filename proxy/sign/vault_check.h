/* Judges whether a Vault signer can sign: by how its mints go, by what Vault says of our policy, and, where
 * those two leave it open, by a trial mint. */
#pragma once

#include "sign/mint_record.h"
#include "sign/signer.h"
#include "vault/client.h"

struct vault_check {
    /* The signer sets these, and zeroes the rest. */
    struct signer *signer;
    struct vault *vault;
    bool needs_update; /* the engine does not take "create" as leave to write */
    void (*list_paths)(const struct signer *signer, struct strings *out); /* where it signs, each once */
    /* Mints at `path` for nobody, which leads to one vault_check_trial_ended(). */
    void (*start_trial)(struct signer *signer, const char *path);

    struct mint_record record;
    struct error failure; /* of the last mint that failed */
    enum outcome failure_outcome;
    bool untold; /* the last time that we asked, Vault would not say what our policy allows */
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
