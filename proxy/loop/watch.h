/* Notices that files changed, by looking at them twice a second. Unlike inotify, that follows the symlinks
 * which Kubernetes swaps, on any filesystem. */
#pragma once

#include "base/error.h"
#include "loop/scheduler.h"
#include "loop/tick.h"

struct watcher;
struct watch;

/* Returns false, leaving what was loaded before in use, if the new file is bad. It may add and free other
 * watches, but not its own. */
typedef bool watch_reload(void *arg, struct error *error);

struct watcher *watcher_new(struct ticker *ticker, struct scheduler *scheduler);
void watcher_free(struct watcher *watcher); /* after its watches */

/* At once, or at the next tick if that was just done, so that a burst of calls costs few reloads. */
void watcher_reload_all(struct watcher *watcher);

/* How many files have contents that were refused. */
unsigned watcher_count_rejected(const struct watcher *watcher);

/* Create the watch before the first read, so that no change falls between. */
struct watch *watch_new(struct watcher *watcher, const char *path, watch_reload *reload, void *arg);

/* The same for text that is in no file, such as a ConfigMap's. Nothing is loaded until watch_tell(), which
 * says that there is new text, and reloads it before it returns. */
struct watch *watch_new_told(struct watcher *watcher, const char *name, watch_reload *reload, void *arg);
void watch_tell(struct watch *watch);

/* For a reload that is about to fail through the file's own text: trying again is useless until it changes.
 */
void watch_await_change(struct watch *watch);
void watch_free(struct watch *watch);
