#pragma once

#include "../jose/documents.h"
#include "policy/trust_file.h"

static inline void policy_release(struct trust_policy **policy)
{
    trust_policy_free(*policy);
}

#define OWNED_POLICY CLEANUP(policy_release) struct trust_policy *

/* NULL, with one problem on each line of `errors`, if there are any. */
static inline struct trust_policy *policy_of(const char *json, bool plugin, struct text *errors)
{
    OWNED_TEXT text = { 0 };
    OWNED_TRUST_REPORT report = { 0 };
    add_json(&text, json);
    struct trust_policy *policy =
        trust_file_parse(&text, &(struct trust_file_options){ .roles = plugin }, &report);
    strings_join(&report.errors, "\n", errors);
    return policy;
}
