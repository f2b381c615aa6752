#include "base/watch.h"

#include <sys/queue.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/timer.h"

enum { POLL_INTERVAL_MS = 500, POLLS_PER_RETRY = 4 };

struct watch {
    struct watcher *watcher;
    char *path;
    struct stat seen; /* zeroed while the file is missing */
    bool rejected;
    watch_reload *reload;
    void *arg;
    TAILQ_ENTRY(watch) link;
};

struct watcher {
    struct event *timer;
    unsigned polls;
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

static void reload_files(struct watcher *watcher, bool unchanged_too)
{
    bool retry_rejected = ++watcher->polls % POLLS_PER_RETRY == 0;
    struct watch *watch;
    TAILQ_FOREACH(watch, &watcher->watches, link) {
        bool news = has_changed(watch) || unchanged_too;
        /* What was wrong may lie in another file, such as a certificate's key: so keep trying, quietly. */
        if (!news && !(watch->rejected && retry_rejected))
            continue;
        struct error error;
        watch->rejected = !watch->reload(watch->arg, &error);
        if (!watch->rejected)
            LOG(LOG_LEVEL_INFO, "file reloaded", LOG_STRING("file", watch->path));
        else if (news)
            LOG(LOG_LEVEL_ERROR, "file not reloaded; its last good contents stay in use",
                LOG_STRING("file", watch->path), LOG_STRING("error", error.text));
    }
}

static void on_timer(evutil_socket_t fd, short events, void *watcher)
{
    (void)fd, (void)events;
    reload_files(watcher, false);
}

void watcher_reload_all(struct watcher *watcher)
{
    reload_files(watcher, true);
}

unsigned watcher_count_rejected(const struct watcher *watcher)
{
    unsigned count = 0;
    const struct watch *watch;
    TAILQ_FOREACH(watch, &watcher->watches, link)
        count += watch->rejected;
    return count;
}

struct watcher *watcher_new(struct event_base *base)
{
    struct watcher *watcher = memory_new(1, sizeof *watcher);
    TAILQ_INIT(&watcher->watches);
    watcher->timer = must_have(event_new(base, -1, EV_PERSIST, on_timer, watcher));
    timer_start(watcher->timer, POLL_INTERVAL_MS);
    return watcher;
}

void watcher_free(struct watcher *watcher)
{
    event_free(watcher->timer);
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

void watch_free(struct watch *watch)
{
    if (!watch)
        return;
    TAILQ_REMOVE(&watch->watcher->watches, watch, link);
    memory_free(watch->path);
    memory_free(watch);
}
