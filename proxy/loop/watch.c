#include "loop/watch.h"

#include <sys/queue.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "probes/backoff.h"

#define NEVER INT64_MAX

struct watch {
    struct watcher *watcher;
    char *path;
    struct stat seen;    /* zeroed while the file is missing */
    bool is_news;        /* the reload that waits is no mere retry */
    unsigned rejections; /* in a row */
    int64_t retry_at;    /* if there are any */
    bool is_told;        /* of changes, as it has no file */
    bool is_empty;       /* nothing has been loaded yet */
    struct job job;
    watch_reload *reload;
    void *arg;
    TAILQ_ENTRY(watch) link;
};

struct watcher {
    struct periodic poll;
    struct scheduler *scheduler;
    unsigned reload_requests; /* since the last tick */
    TAILQ_HEAD(, watch) watches;
};

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool has_changed(struct watch *watch)
{
    if (watch->is_told)
        return false;
    struct stat before = watch->seen;
    struct stat *now = &watch->seen;
    if (stat(watch->path, now) != 0)
        *now = (struct stat){ 0 };
    return now->st_dev != before.st_dev || now->st_ino != before.st_ino || now->st_size != before.st_size ||
           !same_time(now->st_mtim, before.st_mtim) || !same_time(now->st_ctim, before.st_ctim);
}

static void reload_file(void *arg)
{
    static const struct backoff backoff = { .initial_ms = 1500, .max_ms = 6000 };
    struct watch *watch = arg;
    watch->is_news |= has_changed(watch);
    watch->retry_at = 0;
    struct error error;
    bool loaded = watch->reload(watch->arg, &error);
    watch->rejections = loaded ? 0 : watch->is_news ? 1 : watch->rejections + 1;
    if (loaded)
        LOG(LOG_LEVEL_INFO, watch->is_empty ? "file loaded" : "file reloaded",
            LOG_STRING("file", watch->path));
    else if (watch->is_news || watch->retry_at == NEVER) /* the last try may have found another cause */
        LOG(LOG_LEVEL_ERROR,
            watch->is_empty ? "file not loaded" : "file not reloaded; its last good contents stay in use",
            LOG_STRING("file", watch->path), LOG_STRING("error", error.text));
    watch->is_news = false;
    watch->is_empty &= !loaded;
    /* What was wrong may lie in another file, such as a certificate's key: so keep trying, quietly. */
    if (watch->retry_at != NEVER)
        watch->retry_at = clock_monotonic_ms() + backoff_delay(&backoff, watch->rejections, 0);
}

static void reload_due_files(struct watcher *watcher, bool all)
{
    struct watch *watch;
    TAILQ_FOREACH(watch, &watcher->watches, link) {
        if (watch->is_empty && watch->rejections == 0) /* it has no text yet */
            continue;
        watch->is_news |= has_changed(watch) || all;
        bool retries = watch->rejections > 0 && clock_monotonic_ms() >= watch->retry_at;
        if ((watch->is_news || retries) && !watch->job.queue)
            scheduler_submit(watcher->scheduler, LANE_RELOADS, &watch->job);
    }
}

static void poll_files(void *arg)
{
    struct watcher *watcher = arg;
    bool put_off = watcher->reload_requests > 1;
    watcher->reload_requests = put_off;
    reload_due_files(watcher, put_off);
}

void watcher_reload_all(struct watcher *watcher)
{
    if (++watcher->reload_requests == 1)
        reload_due_files(watcher, true);
}

unsigned watcher_count_rejected(const struct watcher *watcher)
{
    unsigned count = 0;
    const struct watch *watch;
    TAILQ_FOREACH(watch, &watcher->watches, link)
        count += watch->rejections > 0;
    return count;
}

struct watcher *watcher_new(struct ticker *ticker, struct scheduler *scheduler)
{
    struct watcher *watcher = memory_new(1, sizeof *watcher);
    TAILQ_INIT(&watcher->watches);
    watcher->scheduler = scheduler;
    periodic_start(ticker, &watcher->poll, 1, poll_files, watcher);
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    periodic_stop(&watcher->poll);
    memory_free(watcher);
}

struct watch *watch_new(struct watcher *watcher, const char *path, watch_reload *reload, void *arg)
{
    struct watch *watch = memory_new(1, sizeof *watch);
    *watch = (struct watch){ .watcher = watcher, .path = string_copy(path), .reload = reload, .arg = arg };
    watch->job = (struct job){ .run = reload_file, .arg = watch };
    has_changed(watch);
    TAILQ_INSERT_TAIL(&watcher->watches, watch, link);
    return watch;
}

struct watch *watch_new_told(struct watcher *watcher, const char *name, watch_reload *reload, void *arg)
{
    struct watch *watch = watch_new(watcher, name, reload, arg);
    watch->is_told = watch->is_empty = true;
    return watch;
}

void watch_tell(struct watch *watch)
{
    job_cancel(&watch->job);
    watch->is_news = true;
    reload_file(watch);
}

void watch_await_change(struct watch *watch)
{
    watch->retry_at = NEVER;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    job_cancel(&watch->job);
    TAILQ_REMOVE(&watch->watcher->watches, watch, link);
    memory_free(watch->path);
    memory_free(watch);
}
