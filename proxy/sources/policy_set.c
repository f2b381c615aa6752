#include "sources/policy_set.h"

#include <stdio.h>
#include <sys/param.h>

/* FNV-1a. */
uint64_t quick_digest(const char *text)
{
    uint64_t digest = 0xcbf29ce484222325;
    for (; text && *text; text++)
        digest = (digest ^ (unsigned char)*text) * 0x100000001b3;
    return digest;
}

static const char *name_of(const void *policy)
{
    return ((const struct access_policy *)policy)->service->name;
}

int policy_name_against(const void *policy, const void *name)
{
    return strcmp(name_of(policy), name);
}

int policy_name_order(const void *a, const void *b)
{
    return strcmp(name_of(a), name_of(b));
}

/* The API server writes every time in UTC and in one form. */
static int age_order(const void *a, const void *b)
{
    int order =
        strcmp(((const struct access_policy *)a)->created, ((const struct access_policy *)b)->created);
    return order ? order : policy_name_order(a, b);
}

static int namespace_against(const void *policy, const void *name)
{
    return strncmp(name_of(policy), name, strcspn(name, "/") + 1);
}

static int namespace_order(const void *a, const void *b)
{
    int order = namespace_against(a, name_of(b));
    return order ? order : age_order(a, b);
}

void policy_set_init(struct policy_set *set)
{
    *set = (struct policy_set){ .by_name.order = policy_name_order,
                                .by_namespace.order = namespace_order,
                                .moved.order = policy_name_order };
    for (size_t i = 0; i < STANDING_COUNT; i++)
        set->by_standing[i].order = age_order;
}

static void policy_free(struct access_policy *policy)
{
    memory_free(policy->service);
    memory_free(policy->problem);
    memory_free(policy->notes.version);
    memory_free(policy);
}

void policy_set_free(struct policy_set *set)
{
    for (size_t i = 0; i < set->by_name.count; i++)
        policy_free(set->by_name.items[i]);
    sorted_set_free(&set->by_name);
    sorted_set_free(&set->by_namespace);
    sorted_set_free(&set->moved);
    for (size_t i = 0; i < STANDING_COUNT; i++)
        sorted_set_free(&set->by_standing[i]);
}

struct access_policy *policy_set_find(const struct policy_set *set, const char *name)
{
    void *found = sorted_set_at(&set->by_name, sorted_set_place(&set->by_name, name, policy_name_against));
    return found && same_string(name_of(found), name) ? found : NULL;
}

/* Entries */

/* Takes `service`. With NULL the policy admits nobody. */
static void give_entries(struct policy_set *set, struct access_policy *policy, const char *name,
                         struct service_policy *service)
{
    policy->has_entries = service != NULL;
    if (!service)
        service = service_policy_closed(name);
    service->serial = ++set->serial;
    memory_free(policy->service);
    policy->service = service;
}

static struct service_policy *parse(const char *name, json_object *object, struct strings *errors)
{
    json_object *spec = json_member(object, "spec");
    return service_policy_parse(name, spec ? json_as_text(spec) : "{}", errors);
}

/* Thousands of tiny strings take far more memory than their letters, which must not escape the limits. */
static size_t weight_of(const struct service_policy *service)
{
    size_t memory = service->size + service->entry_count * sizeof *service->entries;
    for (const struct allow_entry *each = service->entries; each < service->entries + service->entry_count;
         each++)
        memory += (each->accounts.count + each->subjects.count + each->requests.count) * (sizeof(char *) + 1);
    return MAX(service->size, memory / 2);
}

static void read_item(struct policy_set *set, struct access_policy *policy, const char *name,
                      const struct kube_item *item)
{
    OWNED_STRINGS errors = { 0 };
    struct service_policy *service = item->object ? parse(name, item->object, &errors) : NULL;
    give_entries(set, policy, name, service);
    policy->weight = service ? weight_of(service) : 0;
    string_release(&policy->problem);
    if (!service)
        policy->problem = string_format("%.240s", item->object ? errors.items[0] : item->problem);
    const char *created = json_string_member(json_member(item->object, "metadata"), "creationTimestamp");
    (void)snprintf(policy->created, sizeof policy->created, "%s", created ? created : "9999");
    policy->uid = quick_digest(item->uid);
    policy->generation = item->generation;
}

/* Limits */

static void leave(struct policy_set *set, struct access_policy *policy)
{
    sorted_set_include(&set->by_standing[policy->standing], policy, false);
    set->weight -= policy->standing == IN_FORCE ? policy->weight : 0;
}

static void enter(struct policy_set *set, struct access_policy *policy, enum standing standing)
{
    policy->standing = standing;
    sorted_set_include(&set->by_standing[standing], policy, true);
    sorted_set_include(&set->moved, policy, true);
    set->weight += standing == IN_FORCE ? policy->weight : 0;
}

static void move(struct policy_set *set, struct access_policy *policy, enum standing standing)
{
    leave(set, policy);
    enter(set, policy, standing);
}

/* The first that does not fit shuts out all younger ones. One change shifts a policy by one place at most, so
 * no need to look further than that past the limit. */
static void settle_namespace(struct policy_set *set, const char *name)
{
    size_t first = sorted_set_place(&set->by_namespace, name, namespace_against);
    size_t weight = 0;
    for (size_t i = 0; i <= NAMESPACE_POLICIES; i++) {
        struct access_policy *each = sorted_set_at(&set->by_namespace, first + i);
        if (!each || namespace_against(each, name) != 0)
            return;
        weight += each->weight;
        bool fits = i < NAMESPACE_POLICIES && weight <= NAMESPACE_POLICY_BYTES;
        if (!fits && each->standing != OVER_NAMESPACE_LIMIT) {
            move(set, each, OVER_NAMESPACE_LIMIT);
        } else if (fits && each->standing == OVER_NAMESPACE_LIMIT) {
            const void *youngest = sorted_set_last(&set->by_standing[IN_FORCE]);
            move(set, each, youngest && age_order(each, youngest) < 0 ? IN_FORCE : OVER_CLUSTER_LIMIT);
        }
    }
}

/* All that are in force are older than all that are over the cluster's limit, so only the border moves. */
static void settle_cluster(struct policy_set *set)
{
    const struct sorted_set *in_force = &set->by_standing[IN_FORCE];
    while (in_force->count > CLUSTER_POLICIES || set->weight > CLUSTER_POLICY_BYTES)
        move(set, sorted_set_last(in_force), OVER_CLUSTER_LIMIT);
    for (struct access_policy *next; (next = sorted_set_at(&set->by_standing[OVER_CLUSTER_LIMIT], 0)) &&
                                     in_force->count < CLUSTER_POLICIES &&
                                     set->weight + next->weight <= CLUSTER_POLICY_BYTES;)
        move(set, next, IN_FORCE);
}

static void settle(struct policy_set *set, const char *name)
{
    settle_namespace(set, name);
    settle_cluster(set);
    while (set->moved.count > 0) {
        struct access_policy *each = set->moved.items[--set->moved.count];
        bool keeps = set->only ? same_string(set->only, name_of(each)) : each->standing == IN_FORCE;
        if (each->has_entries && !keeps)
            give_entries(set, each, name_of(each), NULL);
        set->on_change(each, false, set->arg);
    }
}

/* Changes */

void policy_set_remove(struct policy_set *set, struct access_policy *policy)
{
    leave(set, policy);
    sorted_set_include(&set->by_namespace, policy, false);
    sorted_set_include(&set->by_name, policy, false);
    set->on_change(policy, true, set->arg);
    settle(set, name_of(policy));
    policy_free(policy);
}

static void forget_one(struct policy_set *set)
{
    const struct sorted_set *from = &set->by_standing[INVALID];
    while (from->count == 0)
        from--;
    set->forgot = true;
    policy_set_remove(set, sorted_set_last(from));
}

struct access_policy *policy_set_put(struct policy_set *set, const char *name, const struct kube_item *item)
{
    struct access_policy *policy = policy_set_find(set, name);
    if (policy) {
        leave(set, policy);
        sorted_set_include(&set->by_namespace, policy, false);
    } else {
        policy = memory_new(1, sizeof *policy);
    }
    read_item(set, policy, name, item);
    sorted_set_include(&set->by_name, policy, true);
    sorted_set_include(&set->by_namespace, policy, !policy->problem);
    enter(set, policy, policy->problem ? INVALID : OVER_NAMESPACE_LIMIT);
    settle(set, name);
    if (set->by_name.count > KNOWN_POLICIES)
        forget_one(set);
    return policy_set_find(set, name);
}

void policy_set_restore(struct policy_set *set, struct access_policy *policy, json_object *object)
{
    json_object *metadata = json_member(object, "metadata");
    int64_t generation = 0;
    if (policy->standing != IN_FORCE || quick_digest(json_string_member(metadata, "uid")) != policy->uid ||
        !json_integer(json_member(metadata, "generation"), &generation) || generation != policy->generation)
        return;
    OWNED_STRINGS errors = { 0 };
    give_entries(set, policy, name_of(policy), parse(name_of(policy), object, &errors));
    set->on_change(policy, false, set->arg);
}

void policy_set_close_only(struct policy_set *set)
{
    struct access_policy *policy = set->only ? policy_set_find(set, set->only) : NULL;
    if (policy && policy->standing != IN_FORCE)
        give_entries(set, policy, set->only, NULL);
}
