#include "sources/file_source.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"

enum {
    REJECTED_MAX_SIZE = 2 * FILE_MAX_SIZE, /* a file that has outgrown its limit may still take access away */
    FORMER_NAME_S = 25 * 3600, /* the kubelet replaces a token that is a day old, whatever its life */
};

static void amend(struct trust *trust)
{
    struct error error;
    struct trust_policy *policy =
        trust_file_reread(&trust->record.file, &trust->options, trust->record.salvaged);
    if (!trust_apply(trust, policy, POLICY_AMENDED, &error))
        LOG(LOG_LEVEL_ERROR, "the cluster's new name is not in force", LOG_STRING("error", error.text));
}

/* Notes the `iss` of the pod's token. True if that is news. */
static bool note_cluster_name(struct trust *trust, const char *name)
{
    struct strings *names = &trust->options.cluster.names;
    size_t at = 0;
    while (at < names->count && !same_string(names->items[at], name))
        at++;
    if (at + 1 == names->count || at == MAX_CLUSTER_NAMES) /* none is dropped: the file may use it */
        return false;
    if (names->count > 0) {
        trust->taken_until[names->count - 1] = clock_unix_seconds() + FORMER_NAME_S;
        LOG(LOG_LEVEL_WARN, "the cluster's issuer has a new name; replace the former one in the trust file",
            LOG_STRING("issuer", name), LOG_STRING("former", names->items[names->count - 1]));
    }
    if (at == names->count)
        strings_add(names, name);
    size_t last = names->count - 1;
    char *present = names->items[at];
    names->items[at] = names->items[last];
    names->items[last] = present;
    trust->taken_until[at] = trust->taken_until[last];
    trust->taken_until[last] = 0;
    return true;
}

/* A new name takes effect from the last good file, since the present one may be rejected. */
static void follow_cluster(struct trust *trust)
{
    struct own_cluster *own = &trust->options.cluster;
    OWNED_STRING name = own->url ? cluster_issuer(&trust->cluster, &trust->cluster_error) : NULL;
    own->error = name ? NULL : trust->cluster_error.text;
    if (name && note_cluster_name(trust, name) && trust->policy)
        amend(trust);
}

static void poll_cluster(void *arg)
{
    struct trust *trust = arg;
    if (trust->policy && trust->policy->cluster)
        follow_cluster(trust);
}

static bool read_text(const struct trust *trust, size_t limit, struct text *text, struct error *error)
{
    return trust->configmap ? configmap_source_read(trust->configmap, text, error)
                            : file_read(trust->path, limit, text, error);
}

/* If it succeeds, it takes what it has read into `text`. */
static bool load(struct trust *trust, struct text *text, struct trust_report *report)
{
    struct error error;
    if (read_text(trust, FILE_MAX_SIZE, text, &error)) {
        follow_cluster(trust);
        struct trust_policy *policy = trust_file_parse(text, &trust->options, report);
        strings_add_all(&report->warnings, &report->overruled); /* a test never blocks an emergency */
        strings_add_all(&report->errors, &report->failures);
        if (!policy)
            return false;
        if (trust_apply(trust, policy, POLICY_NEW, &error)) {
            trust_record_free(&trust->record);
            trust->record.file = *text;
            *text = (struct text){ 0 };
            return true;
        }
    }
    strings_add(&report->errors, error.text);
    report->may_pass = true; /* the file, or a CA file, may yet arrive */
    return false;
}

/* A rejected file grants nothing and lifts nothing, but it may take access away. */
static void apply_restrictions(struct trust *trust, struct text *text, struct text *notice)
{
    struct error unused;
    if (!text->data && !read_text(trust, REJECTED_MAX_SIZE, text, &unused))
        return;
    OWNED_STRINGS urls = { 0 };
    if (trust_file_list_issuers(text, &trust->options, &urls))
        trust_cut_off_others(trust, &urls);
    size_t taken = trust_salvage(&trust->record, trust->policy, text, &trust->options, notice);
    if (taken == 0)
        return;
    amend(trust);
    LOG(LOG_LEVEL_WARN, "trust file rejected, but its new deny and revoked entries took effect",
        LOG_STRING("file", trust->path), LOG_NUMBER("entries", taken));
}

static bool reload(void *arg, struct error *error)
{
    struct trust *trust = arg;
    OWNED_TEXT text = { 0 };
    OWNED_TRUST_REPORT report = { 0 };
    if (!load(trust, &text, &report)) {
        if (!report.may_pass)
            watch_await_change(trust->watch);
        OWNED_TEXT message = { 0 };
        if (trust->policy)
            apply_restrictions(trust, &text, &message);
        text_add(&message, message.length > 0 ? " | " : "");
        strings_join(&report.errors, " | ", &message);
        error_set(&trust->first_error, "%s", message.data);
        return fail(error, "%s", message.data);
    }
    for (size_t i = 0; i < report.warnings.count; i++) {
        error_set(error, "TRUST_FILE: %s", report.warnings.items[i]);
        LOG(LOG_LEVEL_WARN, "doubtful setting", LOG_STRING("warning", error->text));
    }
    return true;
}

static bool has_policy(void *arg, struct error *error)
{
    const struct trust *trust = arg;
    return trust->policy || fail(error, "%s", trust->first_error.text);
}

static bool open_configmap(struct trust *trust, const char *name, const struct cluster_options *cluster,
                           struct trust_report *report)
{
    struct configmap_options options = { name, trust->issuer_options.required_backoff, trust->watch,
                                         has_policy, trust };
    struct error error;
    trust->configmap = configmap_source_new(trust->issuer_options.loop, cluster, &options, &error);
    if (!trust->configmap)
        strings_add(&report->errors, error.text);
    return trust->configmap != NULL;
}

void file_source_start(struct trust *trust, const char *path, const char *configmap,
                       const struct trust_file_options *options, const struct cluster_options *cluster,
                       struct trust_report *report)
{
    struct loop *loop = trust->issuer_options.loop;
    trust->path = path;
    trust->options = *options;
    if (cluster_locate(cluster, &trust->cluster, &trust->cluster_error))
        trust->options.cluster = (struct own_cluster){ .url = trust->cluster.url,
                                                       .ca_file = trust->cluster.ca_file,
                                                       .token_file = trust->cluster.token_file };
    if (!loop->single_attempt) { /* else its user keeps pointers into the policy */
        trust->watch = (configmap ? watch_new_told : watch_new)(loop->watcher, path, reload, trust);
        periodic_start(&loop->ticker, &trust->cluster_poll, TICKS_A_SECOND, poll_cluster, trust);
    }
    if (configmap && (!open_configmap(trust, configmap, cluster, report) || trust->watch))
        return;
    OWNED_TEXT text = { 0 };
    (void)load(trust, &text, report);
}
