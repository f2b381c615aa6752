/* Reads the trust file, and runs its tests. */
#pragma once

#include "kube/cluster.h"
#include "policy/policy.h"

struct trust_file_options {
    bool roles;                            /* the rules choose the signer's roles; else they choose claims */
    bool infer_roles;                      /* that holds if any rule has one */
    const char *own_issuer;                /* NULL if it is not known */
    int64_t longest_ttl_s;                 /* KEY_ROTATION; 0 for no limit */
    const struct cluster_options *cluster; /* these two are NULL to leave "in-cluster" as it is */
    const struct strings *cluster_names;   /* what it has stood for, the present name last */
    const char *cluster_error;             /* why the pod's token cannot be read, or NULL */
};

/* It starts zeroed. Each entry starts with its place in the file. */
struct trust_report {
    struct strings errors;
    struct strings warnings;  /* they stop nothing */
    struct strings failures;  /* of tests, each of several lines */
    struct strings overruled; /* of tests that fail only through a deny entry or a revocation */
    size_t test_count;
    size_t failed; /* these two count all, where the lists keep the first */
    size_t overruled_count;
    size_t steps;  /* the work of the tests */
    bool may_pass; /* the error lies outside the file's text, so another try may succeed */
};

#define OWNED_TRUST_REPORT CLEANUP(trust_report_free) struct trust_report

void trust_report_free(struct trust_report *report);

/* Returns the policy; or NULL, if the report has errors or failures. */
struct trust_policy *trust_file_parse(const struct text *text, const struct trust_file_options *options,
                                      struct trust_report *report);

/* Gives the issuers' URLs, if the top of the file and its issuers have no error. */
MUST_CHECK bool trust_file_list_issuers(const struct text *text, const struct trust_file_options *options,
                                        struct strings *urls);
