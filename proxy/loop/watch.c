#include "loop/watch.h"

#include <sys/queue.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    TURN_MS = 10, /* after this much reloading, the loop gets a turn */
    MIN_REST_MS = 250,
    MIN_RETRY_MS = 1750, /* the fourth poll */
    /* Work that may well be in vain is followed by a pause of this many times its length. */
    REST_FACTOR = 4,
    RETRY_FACTOR = 20,
};

#define NEVER INT64_MAX

enum due { DUE_NOT, DUE_RETRY, DUE_NEWS };

struct watch {
    struct watcher *watcher;
    char *path;
    struct stat seen; /* zeroed while the file is missing */
    enum due due;
    bool rejected;
    bool unfinished;
    int64_t started;  /* of the latest reload */
    int64_t retry_at; /* if rejected */
    watch_reload *reload;
    void *arg;
    TAILQ_ENTRY(watch) link;
};

struct watcher {
    struct periodic poll;
    struct event *resume;     /* pending while reloads that are due wait for their turn */
    struct event *reload_all; /* pending while that waits for `rested_at` */
    int64_t rested_at;
    TAILQ_HEAD(, watch) watches;
};

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool has_changed(struct watch *watch)
{
    struct stat before = watch->seen;
    struct stat *now = &watch->seen;
    if (stat(watch->path, now) != 0)
        *now = (struct stat){ 0 };
    return now->st_dev != before.st_dev || now->st_ino != before.st_ino || now->st_size != before.st_size ||
           !same_time(now->st_mtim, before.st_mtim) || !same_time(now->st_ctim, before.st_ctim);
}

static int64_t pause_after(int64_t started, int64_t factor, int64_t least_ms)
{
    int64_t now = clock_monotonic_ms();
    int64_t pause = (now - started) * factor;
    return now + (pause > least_ms ? pause : least_ms);
}

static void reload_file(struct watch *watch)
{
    bool news = has_changed(watch) || watch->due == DUE_NEWS;
    if (!watch->unfinished)
        watch->started = clock_monotonic_ms();
    watch->unfinished = false;
    watch->retry_at = 0;
    struct error error;
    bool loaded = watch->reload(watch->arg, &error);
    if (watch->unfinished) {
        watch->due = news ? DUE_NEWS : DUE_RETRY;
        timer_start(watch->watcher->resume, 1);
        return;
    }
    watch->due = DUE_NOT;
    watch->rejected = !loaded;
    /* What was wrong may lie in another file, such as a certificate's key: so keep trying, quietly. */
    if (watch->retry_at != NEVER)
        watch->retry_at = pause_after(watch->started, RETRY_FACTOR, MIN_RETRY_MS);
    if (!watch->rejected)
        LOG(LOG_LEVEL_INFO, "file reloaded", LOG_STRING("file", watch->path));
    else if (news || watch->retry_at == NEVER) /* the last try may have found another cause */
        LOG(LOG_LEVEL_ERROR, "file not reloaded; its last good contents stay in use",
            LOG_STRING("file", watch->path), LOG_STRING("error", error.text));
}

static void reload_due_files(struct watcher *watcher)
{
    int64_t started = clock_monotonic_ms();
    struct watch *watch;
    TAILQ_FOREACH(watch, &watcher->watches, link) {
        if (watch->due == DUE_NOT)
            continue;
        if (clock_monotonic_ms() - started >= TURN_MS) {
            timer_start(watcher->resume, 1);
            return;
        }
        reload_file(watch);
    }
}

static void on_resume(evutil_socket_t fd, short events, void *watcher)
{
    (void)fd, (void)events;
    reload_due_files(watcher);
}

static void poll_files(void *arg)
{
    struct watcher *watcher = arg;
    int64_t now = clock_monotonic_ms();
    struct watch *watch;
    TAILQ_FOREACH(watch, &watcher->watches, link) {
        if (has_changed(watch))
            watch->due = DUE_NEWS;
        else if (watch->due == DUE_NOT && watch->rejected && now >= watch->retry_at)
            watch->due = DUE_RETRY;
    }
    reload_due_files(watcher);
}

static void on_reload_all(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct watcher *watcher = arg;
    int64_t started = clock_monotonic_ms();
    struct watch *watch;
    TAILQ_FOREACH(watch, &watcher->watches, link)
        watch->due = DUE_NEWS;
    reload_due_files(watcher);
    watcher->rested_at = pause_after(started, REST_FACTOR, MIN_REST_MS);
}

void watcher_reload_all(struct watcher *watcher)
{
    if (evtimer_pending(watcher->reload_all, NULL))
        return;
    int64_t wait_ms = watcher->rested_at - clock_monotonic_ms();
    if (wait_ms > 0)
        timer_start(watcher->reload_all, wait_ms);
    else
        on_reload_all(-1, 0, watcher);
}

unsigned watcher_count_rejected(const struct watcher *watcher)
{
    unsigned count = 0;
    const struct watch *watch;
    TAILQ_FOREACH(watch, &watcher->watches, link)
        count += watch->rejected;
    return count;
}

struct watcher *watcher_new(struct event_base *base, struct ticker *ticker)
{
    struct watcher *watcher = memory_new(1, sizeof *watcher);
    TAILQ_INIT(&watcher->watches);
    watcher->resume = must_have(evtimer_new(base, on_resume, watcher));
    watcher->reload_all = must_have(evtimer_new(base, on_reload_all, watcher));
    periodic_start(ticker, &watcher->poll, 1, poll_files, watcher);
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    periodic_stop(&watcher->poll);
    event_free(watcher->resume);
    event_free(watcher->reload_all);
    memory_free(watcher);
}

struct watch *watch_new(struct watcher *watcher, const char *path, watch_reload *reload, void *arg)
{
    struct watch *watch = memory_new(1, sizeof *watch);
    *watch = (struct watch){ .watcher = watcher, .path = string_copy(path), .reload = reload, .arg = arg };
    has_changed(watch);
    TAILQ_INSERT_TAIL(&watcher->watches, watch, link);
    return watch;
}

void watch_await_change(struct watch *watch)
{
    watch->retry_at = NEVER;
}

void watch_continue(struct watch *watch)
{
    watch->unfinished = true;
}

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    TAILQ_REMOVE(&watch->watcher->watches, watch, link);
    memory_free(watch->path);
    memory_free(watch);
}
