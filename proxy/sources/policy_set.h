/* The cluster's AccessPolicies, and which of them the limits leave in force. That depends only on what they
 * are, never on the order in which they came. It does no I/O. */
#pragma once

#include "kube/event_reader.h"
#include "policy/services.h"
#include "sources/sorted_set.h"

enum {
    NAMESPACE_POLICIES = 100,
    NAMESPACE_POLICY_BYTES = 256 * 1024,
    CLUSTER_POLICIES = 10000,
    CLUSTER_POLICY_BYTES = 8 * 1024 * 1024,
    KNOWN_POLICIES = 20000, /* beyond which the youngest of those that are not in force are forgotten */
};

enum standing { IN_FORCE, OVER_CLUSTER_LIMIT, OVER_NAMESPACE_LIMIT, INVALID, STANDING_COUNT };

struct access_policy {
    /* Never NULL. Unless `has_entries` it admits nobody, so that guards drop what it granted before. */
    struct service_policy *service;
    bool has_entries; /* they are not kept while it is out of force, so it may lack them when it is back */
    enum standing standing;
    char *problem; /* why it is INVALID */
    char created[sizeof "2006-01-02T15:04:05Z"];
    size_t weight; /* in bytes, towards the limits */
    uint64_t uid;  /* a digest */
    int64_t generation;

    /* The owner's. They start zeroed. */
    struct {
        char *version; /* freed with the policy */
        unsigned list; /* the last that it was in, or came after */
        bool is_overridden;
        bool is_unread;                 /* so its status cannot be seen */
        bool was_tried;                 /* since it last changed */
        uint64_t seen, wanted, written; /* digests of a status */
    } notes;
};

/* Others may read the fields. */
struct policy_set {
    struct sorted_set by_name;
    struct sorted_set by_namespace;                /* and then by age; without the INVALID */
    struct sorted_set by_standing[STANDING_COUNT]; /* each by age */
    struct sorted_set moved;                       /* by the change under way */
    size_t weight;                                 /* of those in force */
    uint64_t serial;
    bool forgot; /* its owner resets it */

    const char *only; /* if not NULL, the one service whose entries are kept, even out of force */
    /* It must not change the set. A policy that `is_gone` is freed next. */
    void (*on_change)(struct access_policy *policy, bool is_gone, void *arg);
    void *arg;
};

void policy_set_init(struct policy_set *set); /* then fill in the last three */
void policy_set_free(struct policy_set *set);

struct access_policy *policy_set_find(const struct policy_set *set, const char *name);

/* Adds or replaces the policy of that NAMESPACE/NAME. Returns it, or NULL if it is forgotten at once. */
struct access_policy *policy_set_put(struct policy_set *set, const char *name, const struct kube_item *item);
void policy_set_remove(struct policy_set *set, struct access_policy *policy);

/* Gives a policy its entries back, if `object` is the same one, of the same generation. */
void policy_set_restore(struct policy_set *set, struct access_policy *policy, json_object *object);

/* After the last change: `only` loses its entries too, unless it is in force. */
void policy_set_close_only(struct policy_set *set);

int policy_name_order(const void *a, const void *b); /* of two policies */
int policy_name_against(const void *policy, const void *name);

uint64_t quick_digest(const char *text); /* to notice a change; no defence against forgery */
