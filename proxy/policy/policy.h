/* What the trust file says: whose tokens we believe, and what each caller gets. Plain data. */
#pragma once

#include "base/json.h"
#include "base/memory.h"
#include "jose/jwt.h"
#include "policy/prefix_index.h"
#include "probes/policies.h"

#define DISCOVERY_PATH ".well-known/openid-configuration"
#define API_SERVER_KEYS "/openid/v1/jwks"
#define IN_CLUSTER "in-cluster"

enum { MAX_ISSUERS = 256 };

/* A step is one pattern against one value. Work is counted and not timed, so that every machine decides
 * alike. */
enum { DECISION_MAX_STEPS = 3000000, BYTES_PER_STEP = 64 };

/* How an issuer's keys are got. */
struct issuer_source {
    char *url; /* the exact `iss` of its tokens; all other strings may be NULL */
    char *discovery_url;
    char *jwks_url;
    char *jwks_file;
    char *ca_file;
    char *bearer_token_file;
    bool in_cluster; /* it is the pod's own, whose url may change */
    bool allow_http;
    enum resolve_mode resolve;
    unsigned attempts;
};

struct trusted_issuer {
    struct issuer_source source;
    struct jwt_profile profile;
    char *subject_prefix;      /* may be NULL */
    struct rule *for_services; /* whom services may name by subject; NULL for nobody */
};

struct granted_list {
    struct strings items;
    bool *is_template; /* for each; NULL if none is */
};

static inline bool is_template(const struct granted_list *list, size_t i)
{
    return list->is_template && list->is_template[i];
}

struct added_claim {
    char *name;
    char *value; /* JSON, or a template */
    bool is_template;
};

/* The most that a caller may get. */
struct grant {
    struct granted_list scopes;
    struct granted_list audiences; /* empty for the service's */
    int64_t ttl_s;                 /* 0 for the anonymous grant's */
    char *subject;                 /* NULL for the caller's own */
    struct added_claim *added;
    size_t added_count;
    bool subject_is_template;
    bool continues; /* later rules are tried for a request that asks for more */
    bool trims_scopes;
    bool outlives_caller;
    char *role; /* for a signer that takes one, instead of all the above */
};

enum pattern_kind {
    PATTERN_STRING,
    PATTERN_WORD,    /* of a string that spaces divide */
    PATTERN_INTEGER, /* its text is the decimal digits */
};

struct pattern {
    char *text;
    uint32_t prefix_length; /* before its first '*' */
    enum pattern_kind kind;
};

/* The whole of `value`; '*' stands for any run of characters, and nothing else is special. */
bool pattern_matches(const struct pattern *pattern, const char *value, size_t length);

static inline bool pattern_matches_string(const struct pattern *pattern, const char *value)
{
    return pattern_matches(pattern, value, strlen(value));
}

struct condition {
    char *name; /* of the claim */
    struct pattern *patterns;
    uint32_t pattern_count;
    uint32_t claim; /* its number in the policy's claim_names */
    bool accepts_true;
    bool accepts_false;
};

/* Or a deny entry or a revocation, which have no grant. */
struct rule {
    const struct trusted_issuer *issuer; /* NULL in a deny entry that is for all */
    struct condition *conditions;
    size_t condition_count;
    char *name;
    struct grant grant;
    int64_t issued_before; /* a revocation spares the tokens from then on */
};

/* What a token needs to reach a service. */
struct gate {
    char *name;
    struct strings scopes;
    struct strings audiences; /* empty for the service's */
};

#define GATE_PATH "/auth"

struct allow_entry {
    struct strings accounts; /* NAMESPACE/NAME, of which either may be a star */
    struct strings subjects;
    struct strings requests;
    bool anonymous;
};

/* One allocation that points nowhere else, so memory_free() frees it. */
struct service_policy {
    char *name;
    struct strings guards;
    bool namespace_guards; /* the service accounts of its namespace may guard it, as for an AccessPolicy */
    bool audits;
    uint64_t serial; /* tells the versions of an AccessPolicy apart; else 0 */
    size_t size;     /* of the strings of its entries, as the limits count it */
    size_t entry_count;
    struct allow_entry entries[];
};

struct trust_policy {
    struct trusted_issuer *issuers;
    size_t issuer_count;
    struct strings cluster_names;   /* IN_CLUSTER, then the real ones; empty if those are not known */
    struct trusted_issuer *cluster; /* the entry that they stand for, or NULL */
    bool follows_cluster;           /* IN_CLUSTER is listed */
    struct rule *rules;
    size_t rule_count;
    struct rule *denials;
    size_t denial_count;
    struct rule *revocations;
    size_t revocation_count;
    struct gate *gates; /* sorted by name */
    size_t gate_count;
    struct service_policy **services; /* sorted by name; each is an allocation of its own */
    size_t service_count;
    bool has_services;  /* the file has that key, even if its list is empty */
    struct arena arena; /* holds every other string and list above */

    /* Derived from those, once they have been read without an error. */
    struct strings literal_subjects; /* sorted: those that rules give, and so no caller may bring */
    struct strings claim_names;      /* each once, so that a token's claim is looked up once for all rules */
    size_t indexed_claims;           /* so many of those, the first, have rules filed under them */
    struct prefix_index rule_index;
    struct shape *shapes; /* see overlaps.h */
    size_t shape_count;
    struct prefix_index shape_index;

    bool judges_a_guard; /* set in a copy: a revocation by time alone then matches nobody */
};

char *policy_copy(struct trust_policy *policy, const char *text); /* into its arena */
void trust_policy_free(struct trust_policy *policy);

struct trusted_issuer *trust_policy_find_issuer(const struct trust_policy *policy, const char *url);
/* The same, by any name that the file may use for it. */
struct trusted_issuer *trust_policy_find_named(const struct trust_policy *policy, const char *name);
/* Whether two names are those of one issuer. */
bool trust_policy_same_issuer(const struct trust_policy *policy, const char *a, const char *b);
/* Either argument may be NULL. */
const struct service_policy *trust_policy_find_service(const struct trust_policy *policy, const char *name);
const struct gate *trust_policy_find_gate(const struct trust_policy *policy, const char *name);
int name_order(const void *a, const void *b); /* of strings, or of structs that start with one */
void grant_free(struct grant *grant);         /* for one that is not in a policy */

/* Adds a copy of `string` unless the list, all of which is in `index`, has it. Returns whether it did. */
bool strings_add_new(struct strings *list, struct string_index *index, const char *string);
