#include "sources/access_policies.h"

#include "base/json_write.h"
#include "base/log.h"
#include "sources/errands.h"
#include "sources/policy_status.h"

enum {
    MAX_OBJECT_SIZE = 1024 * 1024, /* the largest spec with every letter escaped, and its annotations */
    READ_PAUSE_MS = 20,
    WRITE_PAUSE_MS = 50,
    SWEEP_S = 10,
    SWEEPS_A_REWRITE = 6,
    SWEEPS_A_RELIST = 30,
};

struct access_policies {
    struct loop *loop;
    struct trust_policy *const *file;
    struct policy_set set;
    struct kube_watch *watch;
    struct errands reads;  /* of those that come back into force */
    struct errands writes; /* of statuses; apart, so that their failure delays no read */
    unsigned list;         /* how many have begun */
    bool is_whole;         /* the last one has ended */
    uint64_t sent;         /* the digest of the status under way */
    bool lacks_cluster;
    uint64_t epoch; /* of the loop, when the trust file was last looked at */
    struct subscriber subscriber;
    struct periodic sweep;
    unsigned sweeps;
};

/* What each policy needs from the API server */

static bool is_loading(const struct access_policy *policy)
{
    return policy->standing == IN_FORCE && !policy->has_entries;
}

/* We write a status once. If another replica disagrees, as it may in a rollout, ours waits for a sweep. */
static void queue(struct access_policies *self, struct access_policy *policy)
{
    if (self->loop->single_attempt)
        return;
    bool may = self->is_whole && !policy->notes.was_tried;
    errands_include(&self->reads, policy, may && is_loading(policy));
    errands_include(&self->writes, policy,
                    may && !is_loading(policy) && *self->file && policy->notes.wanted != policy->notes.seen &&
                        policy->notes.wanted != policy->notes.written);
}

static bool is_overridden(const struct access_policies *self, const struct access_policy *policy)
{
    return trust_policy_find_service(*self->file, policy->service->name) != NULL;
}

static void on_policy_change(struct access_policy *policy, bool is_gone, void *arg)
{
    struct access_policies *self = arg;
    if (is_gone) {
        errands_include(&self->reads, policy, false);
        errands_include(&self->writes, policy, false);
        return;
    }
    policy->notes.is_overridden = is_overridden(self, policy);
    policy->notes.was_tried = false;
    OWNED_TEXT status = { 0 };
    policy_status_write(policy, &status);
    uint64_t wanted = quick_digest(status.data);
    if (wanted != policy->notes.wanted)
        policy->notes.written = 0;
    policy->notes.wanted = wanted;
    queue(self, policy);
}

static void on_read(const struct kube_reply *reply, void *arg)
{
    struct access_policies *self = arg;
    struct access_policy *policy = policy_set_find(&self->set, self->reads.service);
    if (policy && reply->object && is_loading(policy))
        policy_set_restore(&self->set, policy, reply->object);
    errand_done(&self->reads, reply);
}

static void send_read(struct errands *reads, struct access_policy *policy)
{
    policy->notes.was_tried = true;
    kube_get(reads->client, &reads->object, on_read, reads->arg);
}

static void on_written(const struct kube_reply *reply, void *arg)
{
    struct access_policies *self = arg;
    struct access_policy *policy = policy_set_find(&self->set, self->writes.service);
    if (policy && reply->attempt.outcome == OUTCOME_OK) {
        policy->notes.written = self->sent;
        if (policy->notes.is_unread)
            policy->notes.seen = self->sent;
        queue(self, policy);
    }
    errand_done(&self->writes, reply);
}

/* The version keeps a replica that lags from writing over what is newer. */
static void send_write(struct errands *writes, struct access_policy *policy)
{
    struct access_policies *self = writes->arg;
    policy->notes.was_tried = true;
    self->sent = policy->notes.wanted;
    OWNED_TEXT patch = { 0 };
    text_add(&patch, "{\"metadata\":{");
    json_write_member(&patch, "resourceVersion", policy->notes.version);
    text_add(&patch, "},\"status\":");
    policy_status_write(policy, &patch);
    text_add(&patch, "}");
    kube_patch_status(writes->client, &writes->object, patch.data, on_written, self);
}

/* Gives what has failed another try. */
static void sweep(void *arg)
{
    struct access_policies *self = arg;
    self->sweeps++;
    for (size_t i = 0; i < self->set.by_name.count; i++) {
        struct access_policy *policy = self->set.by_name.items[i];
        if (policy->notes.wanted == policy->notes.seen && !is_loading(policy))
            continue;
        policy->notes.was_tried = false;
        if (self->sweeps % SWEEPS_A_REWRITE == 0)
            policy->notes.written = 0;
        queue(self, policy);
    }
    if (self->set.forgot && self->sweeps % SWEEPS_A_RELIST == 0)
        kube_watch_relist(self->watch);
}

static void review_all(struct access_policies *self)
{
    for (size_t i = 0; i < self->set.by_name.count; i++) {
        struct access_policy *policy = self->set.by_name.items[i];
        if (policy->notes.is_overridden != is_overridden(self, policy))
            on_policy_change(policy, false, self);
        else
            queue(self, policy);
    }
}

static void on_loop_change(void *arg)
{
    struct access_policies *self = arg;
    if (self->epoch == self->loop->epoch)
        return;
    self->epoch = self->loop->epoch;
    review_all(self);
    bool lacks_cluster = *self->file && !trust_policy_find_named(*self->file, IN_CLUSTER);
    if (lacks_cluster && !self->lacks_cluster)
        LOG(LOG_LEVEL_WARN, "doubtful setting", LOG_STRING("warning", "TRUST_FILE: " NEEDS_IN_CLUSTER));
    self->lacks_cluster = lacks_cluster;
}

/* The watch. What a list brings is newer than what we have, so it is used at once, and no second set is held.
 * Only at its end do we know what has gone. */

static void on_change(const struct kube_item *item, bool deleted, void *arg)
{
    struct access_policies *self = arg;
    if (!*item->namespace)
        return;
    OWNED_STRING name = string_format("%s/%s", item->namespace, item->name);
    struct access_policy *policy = policy_set_find(&self->set, name);
    if (policy && (deleted || policy->uid != quick_digest(item->uid)))
        policy_set_remove(&self->set, policy);
    if (deleted || !(policy = policy_set_put(&self->set, name, item)))
        return;
    memory_free(policy->notes.version);
    policy->notes.version = string_copy(item->version);
    policy->notes.list = self->list;
    policy->notes.is_unread = !item->object;
    if (item->object) {
        OWNED_TEXT status = { 0 };
        policy_status_copy(item->object, &status);
        policy->notes.seen = quick_digest(status.data);
    }
    queue(self, policy);
}

static void on_list_begin(void *arg)
{
    struct access_policies *self = arg;
    self->list++;
    self->is_whole = self->set.forgot = false;
}

static void on_listed(const struct kube_item *item, void *arg)
{
    on_change(item, false, arg);
}

static void on_list_end(void *arg)
{
    struct access_policies *self = arg;
    for (size_t i = self->set.by_name.count; i-- > 0;) {
        struct access_policy *policy = self->set.by_name.items[i];
        if (policy->notes.list != self->list)
            policy_set_remove(&self->set, policy);
    }
    self->is_whole = true;
    policy_set_close_only(&self->set);
    review_all(self);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)notes;
    const struct policy_set *set = &((const struct access_policies *)arg)->set;
    text_add_format(found, "%zu AccessPolicies, of which %zu are invalid or over a limit", set->by_name.count,
                    set->by_name.count - set->by_standing[IN_FORCE].count);
}

struct access_policies *access_policies_new(struct loop *loop, const struct access_policies_options *options,
                                            struct error *error)
{
    struct access_policies *self = memory_new(1, sizeof *self);
    *self = (struct access_policies){
        .loop = loop,
        .file = options->file,
        .reads = { .pause_ms = READ_PAUSE_MS, .failure = "policy not read", .send = send_read, .arg = self },
        .writes = { .pause_ms = WRITE_PAUSE_MS,
                    .failure = "policy status not written",
                    .send = send_write,
                    .arg = self },
        .subscriber = { .on_change = on_loop_change, .arg = self },
    };
    policy_set_init(&self->set);
    self->set.only = options->only;
    self->set.on_change = on_policy_change;
    self->set.arg = self;
    if (!(self->reads.client = kube_client_new(loop, &options->cluster, error)) ||
        !(self->writes.client = kube_client_new(loop, &options->cluster, error))) {
        access_policies_free(self);
        return NULL;
    }
    errands_start(&self->reads);
    errands_start(&self->writes);
    struct kube_watch_options watch = { .objects = { ACCESS_POLICY_KIND, .cluster_wide = true },
                                        .max_object_size = MAX_OBJECT_SIZE,
                                        .kind = KIND_POLICIES,
                                        .name = "accesspolicies",
                                        .backoff = options->backoff,
                                        .gates_readiness = true,
                                        .on_list_begin = on_list_begin,
                                        .on_listed = on_listed,
                                        .on_list_end = on_list_end,
                                        .on_change = on_change,
                                        .describe = describe,
                                        .arg = self };
    self->watch = kube_watch_new(self->reads.client, &watch);
    loop_subscribe(loop, &self->subscriber);
    periodic_start(&loop->ticker, &self->sweep, SWEEP_S * TICKS_A_SECOND, sweep, self);
    return self;
}

void access_policies_free(struct access_policies *policies)
{
    if (!policies)
        return;
    kube_watch_free(policies->watch);
    loop_unsubscribe(&policies->subscriber);
    periodic_stop(&policies->sweep);
    errands_free(&policies->reads);
    errands_free(&policies->writes);
    policy_set_free(&policies->set);
    memory_free(policies);
}

/* Questions */

struct kube_watch *access_policies_watch(const struct access_policies *policies)
{
    return policies->watch;
}

const struct service_policy *access_policies_find(const struct access_policies *policies, const char *name)
{
    const struct access_policy *policy = policy_set_find(&policies->set, name);
    return policy ? policy->service : NULL;
}

char *access_policies_explain(const struct access_policies *policies, const char *name)
{
    const struct access_policy *policy = policy_set_find(&policies->set, name);
    return policy ? policy_status_message(policy) : NULL;
}

void access_policies_write_metrics(const struct access_policies *policies, struct text *out)
{
    enum { OVERRIDDEN = STANDING_COUNT, LOADING, STATE_COUNT };
    static const char *const states[] = { [IN_FORCE] = "in_force",
                                          [OVER_CLUSTER_LIMIT] = "over_cluster_limit",
                                          [OVER_NAMESPACE_LIMIT] = "over_namespace_limit",
                                          [INVALID] = "invalid",
                                          [OVERRIDDEN] = "overridden",
                                          [LOADING] = "loading" };
    uint64_t counts[STATE_COUNT] = { 0 };
    for (size_t i = 0; i < policies->set.by_name.count; i++) {
        const struct access_policy *each = policies->set.by_name.items[i];
        counts[each->notes.is_overridden ? OVERRIDDEN : is_loading(each) ? LOADING : (int)each->standing]++;
    }
    struct metric metric = metric_begin(out, "access_policies", "gauge", "AccessPolicies, by their state.");
    for (size_t i = 0; i < STATE_COUNT; i++)
        metric_sample(&metric, LABELS("state", states[i]), counts[i]);
}
