/* Nothing blocks an emergency: the sound "deny" and "revoked" entries of a rejected trust file are added to
 * the last good one. They only take access away, so they need no test. */
#pragma once

#include "policy/trust_file.h"

/* The text of the policy in force. It starts zeroed. */
struct trust_record {
    struct text file; /* the last good one */
    struct extra_entries salvaged[RESTRICTION_KINDS];
    size_t salvaged_count;
    size_t salvaged_size;
};

void trust_record_free(struct trust_record *record);

/* Adds to `record` the entries of the rejected `text` that are sound and not yet in force, and returns how
 * many. `notice` names those that it left out, if there are any. */
size_t trust_salvage(struct trust_record *record, const struct trust_policy *in_force,
                     const struct text *text, const struct trust_file_options *options, struct text *notice);
