#include "sources/configmap_source.h"

#include "kube/watch.h"

#define ENTRY "trust.json"
enum { MAX_OBJECT_SIZE = 4 * 1024 * 1024 }; /* a ConfigMap holds 1 MiB, which JSON's escapes lengthen */

/* One of the two is NULL. */
struct contents {
    char *text;
    char *problem;
};

struct configmap_source {
    struct configmap_options options;
    struct kube_client *client;
    struct kube_watch *watch;
    char *shown;
    struct contents current;
    struct contents listed; /* until the list is whole */
};

static void contents_free(struct contents *contents)
{
    string_release(&contents->text);
    string_release(&contents->problem);
}

/* `item` is NULL if there is none. */
static void note(struct configmap_source *source, const struct kube_item *item)
{
    const char *text = item ? json_string_member(json_member(item->object, "data"), ENTRY) : NULL;
    contents_free(&source->listed);
    if (text)
        source->listed.text = string_copy(text);
    else if (!item)
        source->listed.problem = string_format("%s does not exist; create it", source->shown);
    else if (item->problem)
        source->listed.problem = string_format("%s cannot be read: %s", source->shown, item->problem);
    else
        source->listed.problem =
            string_format("%s has no " ENTRY " under data; add it, in UTF-8", source->shown);
}

static void on_list_begin(void *arg)
{
    note(arg, NULL);
}

static void on_listed(const struct kube_item *item, void *arg)
{
    note(arg, item);
}

static void adopt(void *arg)
{
    struct configmap_source *source = arg;
    bool same = same_string(source->listed.text, source->current.text) &&
                same_string(source->listed.problem, source->current.problem);
    contents_free(&source->current);
    source->current = source->listed;
    source->listed = (struct contents){ 0 };
    if (!same && source->options.watch)
        watch_tell(source->options.watch);
}

static void on_change(const struct kube_item *item, bool deleted, void *arg)
{
    note(arg, deleted ? NULL : item);
    adopt(arg);
}

static bool is_usable(void *arg, struct error *error)
{
    const struct configmap_source *source = arg;
    return !source->options.watch || source->options.has_policy(source->options.arg, error);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)notes;
    text_add_format(found, "read " ENTRY " in %s", ((const struct configmap_source *)arg)->shown);
}

static void read_now(struct configmap_source *source, struct loop *loop)
{
    struct dependency *dependency = kube_watch_dependency(source->watch);
    while (!dependency->machine.resolved && !dependency->machine.failing)
        event_base_loop(loop->base, EVLOOP_ONCE);
    if (dependency->machine.failing)
        source->current.problem = string_copy(dependency_cause(dependency));
    dependency_stop(dependency);
    loop_announce(loop, CHANGE_STATE); /* for whoever runs the loop next */
}

struct configmap_source *configmap_source_new(struct loop *loop, const struct cluster_options *cluster,
                                              const struct configmap_options *options, struct error *error)
{
    struct kube_client *client = kube_client_new(loop, cluster, error);
    if (!client)
        return NULL;
    struct configmap_source *source = memory_new(1, sizeof *source);
    struct kube_watch_options watch = {
        .objects = { .kind = "ConfigMap", .resource = "configmaps", .name = options->name },
        .max_object_size = MAX_OBJECT_SIZE,
        .kind = KIND_POLICIES,
        .name = "TRUST_FILE",
        .backoff = options->backoff,
        .gates_readiness = true,
        .on_list_begin = on_list_begin,
        .on_listed = on_listed,
        .on_list_end = adopt,
        .on_change = on_change,
        .is_usable = is_usable,
        .describe = describe,
        .arg = source,
    };
    *source = (struct configmap_source){ .options = *options,
                                         .client = client,
                                         .watch = kube_watch_new(client, &watch),
                                         .shown = kube_describe(client, &watch.objects) };
    if (!options->watch)
        read_now(source, loop);
    return source;
}

void configmap_source_free(struct configmap_source *source)
{
    if (!source)
        return;
    kube_watch_free(source->watch);
    kube_client_free(source->client);
    contents_free(&source->current);
    contents_free(&source->listed);
    memory_free(source->shown);
    memory_free(source);
}

bool configmap_source_read(const struct configmap_source *source, struct text *out, struct error *error)
{
    if (!source->current.text)
        return fail(error, "%s", source->current.problem);
    text_add(out, source->current.text);
    text_drop_byte_order_mark(out);
    return true;
}

int64_t configmap_source_age_ms(const struct configmap_source *source)
{
    return source ? kube_watch_age_ms(source->watch) : 0;
}
