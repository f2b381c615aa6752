/* Nothing blocks an emergency: the sound "deny" and "revoked" entries of a rejected trust file are added to
 * the last good one. They only take access away, so they need no test. */
#pragma once

#include "policy/trust_file.h"

enum restriction { RESTRICTION_DENY, RESTRICTION_REVOKED, RESTRICTION_KINDS };

struct salvaged_entries {
    struct strings texts;  /* JSON without white space */
    struct strings places; /* for each, such as "revoked[2]" */
};

/* The text of the policy in force. It starts zeroed. */
struct trust_record {
    struct text file; /* the last good one */
    struct salvaged_entries salvaged[RESTRICTION_KINDS];
    size_t salvaged_count;
    size_t salvaged_size;
};

void trust_record_free(struct trust_record *record);

/* The policy that `record` describes, for a cluster that may have got another name. */
struct trust_policy *trust_record_policy(const struct trust_record *record,
                                         const struct trust_file_options *options);

/* Adds to `record` the entries of the rejected `text` that are sound and not yet in force. If there are any,
 * it returns the policy to put in the place of `in_force`, with the same issuers. `notice` names the entries
 * that it left out, if there are any. */
struct trust_policy *trust_salvage(struct trust_record *record, const struct trust_policy *in_force,
                                   const struct text *text, const struct trust_file_options *options,
                                   struct text *notice);
