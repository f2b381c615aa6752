/* Splits a list or a stream of watch events into objects as the bytes arrive. It does no I/O, and holds one
 * object at a time, up to a limit. */
#pragma once

#include "base/json.h"

/* One object, borrowed for the length of a callback. The strings are never NULL, but may be empty. */
struct kube_item {
    const char *name;
    const char *namespace;
    const char *uid;
    const char *version;
    int64_t generation;  /* 0 if it has none */
    json_object *object; /* its managedFields are empty; NULL if it is too large or cannot be parsed */
    const char *problem; /* why `object` is NULL, such as "it is over 64 KiB" */
};

enum kube_event {
    KUBE_ITEM,     /* of a list */
    KUBE_PAGE_END, /* the item has only the list's version */
    KUBE_CHANGED,  /* ADDED or MODIFIED */
    KUBE_DELETED,
    KUBE_BOOKMARK,
    KUBE_ERROR, /* the object is a Status */
};

typedef void event_read(enum kube_event event, const struct kube_item *item, void *arg);

struct event_reader;

/* For one reply: a page of a list, or else a watch. `found` must not free it. */
struct event_reader *event_reader_new(bool list, size_t max_object_size, event_read *found, void *arg);
void event_reader_free(struct event_reader *reader); /* takes NULL */

/* False if the bytes are no list or watch, after which it takes no more. */
MUST_CHECK bool event_reader_feed(struct event_reader *reader, const char *bytes, size_t count);

/* Whether the reply may end here. */
bool event_reader_is_whole(const struct event_reader *reader);

/* After KUBE_PAGE_END: the token for the next page, or "" after the last. */
const char *event_reader_continue(const struct event_reader *reader);
