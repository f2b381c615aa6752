/* Keeps its owner up to date with a set of objects, by list and watch. It is one dependency: an attempt is a
 * whole list, or one watch request from where the last ended. */
#pragma once

#include "kube/client.h"
#include "kube/event_reader.h"

enum { KUBE_WATCH_MAX_AGE_MS = 3600 * 1000 };

/* The callbacks come from the loop, a few in each turn, and must not free the watch. */
struct kube_watch_options {
    /* Without a name, all of the kind. It is copied, but its strings must outlast the watch. */
    struct kube_object objects;
    size_t max_object_size; /* bytes of JSON, without managedFields; a larger one comes with a `problem` */

    enum dependency_kind kind;
    const char *name; /* of the dependency */
    struct backoff backoff;
    bool gates_readiness; /* until the first whole list, and after an hour without a confirmation */
    bool never_expires;   /* not after that hour, then */

    /* A list is on_list_begin(), an on_listed() for each object, and on_list_end(). Only then may it replace
     * the set: one that breaks off never ends, and the next begins afresh. No change comes in between. */
    void (*on_list_begin)(void *arg);
    void (*on_listed)(const struct kube_item *item, void *arg);
    void (*on_list_end)(void *arg);
    void (*on_change)(const struct kube_item *item, bool deleted, void *arg);
    /* May be NULL. False, with the cause, while the set is of no use: the dependency fails until it is,
     * though it stays usable if it has been. It is asked after changes and at the end of each attempt. */
    bool (*is_usable)(void *arg, struct error *error);
    void (*describe)(void *arg, struct text *found, struct strings *notes); /* as a dependency's */
    void *arg;
};

struct kube_watch;

/* `client` must outlast it, and stays free for other requests. With `loop->single_attempt` it only lists. */
struct kube_watch *kube_watch_new(struct kube_client *client, const struct kube_watch_options *options);
void kube_watch_free(struct kube_watch *watch); /* takes NULL */

/* Makes the next attempt a list, which is within about half a minute. */
void kube_watch_relist(struct kube_watch *watch);

/* What `is_usable` says has changed, though the set has not. */
void kube_watch_recheck(struct kube_watch *watch);

struct dependency *kube_watch_dependency(const struct kube_watch *watch);

/* How long ago the API server last showed that the set is current: under a minute while all is well. It is 0
 * until the first list ends. */
int64_t kube_watch_age_ms(const struct kube_watch *watch);
