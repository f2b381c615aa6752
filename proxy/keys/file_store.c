/* A key store in a file, which several processes on one host may share. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "keys/key_store.h"
#include "loop/worker.h"

enum { LOCK_TRIES = 200, LOCK_PAUSE_US = 10000, STORE_MODE = 0600 };
enum { REPLACE_FLAGS = REPLACE_DURABLY | REPLACE_KEEPING_OWNER | REPLACE_UNDER_LOCK };
#define RECORD_SUFFIX ".revoked"
#define LOCK_SUFFIX ".lock"

struct file_store {
    struct key_store store;
    struct loop *loop;
    struct text seen; /* by the last read */

    /* The worker's while it runs. */
    struct worker worker;
    struct text contents;
    int64_t revoked_at;
    struct store_result result;
    struct error error;
};

static bool read_contents(const char *path, struct text *out, struct error *error)
{
    return file_read(path, FILE_MAX_SIZE, out, error) || errno == ENOENT;
}

/* What is beside the store is beside the file itself, and a rename would replace a link to it. */
static char *resolve(const char *path)
{
    char *target = realpath(path, NULL);
    return target ? target : string_copy(path);
}

static bool read_record(const char *store_path, int64_t *revoked_at, struct error *error)
{
    OWNED_STRING path = string_join(store_path, RECORD_SUFFIX);
    OWNED_TEXT text = { 0 };
    if (!read_contents(path, &text, error))
        return false;
    text_trim(&text);
    if (!timestamp_parse(text_string(&text), revoked_at))
        *revoked_at = 0;
    return true;
}

/* The lock shows that the store has been written before. Two sets of keys can be merged, but not two CAs. */
static enum restore_risk risk_of(const struct key_store *store, const char *store_path)
{
    OWNED_STRING path = string_join(store_path, LOCK_SUFFIX);
    return store->use == STORE_OF_CA && access(path, F_OK) == 0 ? RISK_EMPTIED : RISK_NONE;
}

static void read_store(struct key_store *store)
{
    struct file_store *self = (struct file_store *)store;
    text_free(&self->seen);
    OWNED_STRING path = resolve(store->name);
    int64_t revoked_at = 0;
    struct error error;
    /* The record is written last, so it is read first. */
    if (read_record(path, &revoked_at, &error) && read_contents(store->name, &self->seen, &error))
        store_report_read(store, &self->seen, revoked_at, risk_of(store, path));
    else
        store_report(store, OUTCOME_FIXABLE, error.text);
}

/* Creates it if need be, for the store's owner. */
static int open_beside(const char *store_path, const char *path, struct error *error)
{
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, STORE_MODE);
    if (fd < 0) {
        error_set(error, "cannot open %s: %s%s", path, strerror(errno),
                  errno == EMFILE || errno == ENFILE
                      ? ""
                      : "; its directory must exist, and be writable by this user");
        return -1;
    }
    struct stat file;
    struct stat store;
    if (geteuid() == 0 && fstat(fd, &file) == 0 && file.st_nlink == 1 && file.st_size == 0 &&
        lstat(store_path, &store) == 0)
        (void)!fchown(fd, store.st_uid, store.st_gid); /* root must not lock the service out */
    return fd;
}

/* A file of its own, since a lock on the store would go with the file that a rename replaces. */
static int take_lock(const char *store_path, struct error *error)
{
    OWNED_STRING path = string_join(store_path, LOCK_SUFFIX);
    int fd = open_beside(store_path, path, error);
    if (fd < 0)
        return -1;
    for (int tries = 1; flock(fd, LOCK_EX | LOCK_NB) != 0; tries++) {
        if (errno != EWOULDBLOCK || tries == LOCK_TRIES) {
            error_set(error, "cannot lock %s: %s", path,
                      errno == EWOULDBLOCK ? "another process holds it" : strerror(errno));
            close(fd);
            return -1;
        }
        usleep(LOCK_PAUSE_US);
    }
    return fd;
}

static bool raise_record(const char *store_path, int64_t revoked_at, struct error *error)
{
    int64_t recorded = 0;
    if (!read_record(store_path, &recorded, error))
        return false;
    if (revoked_at <= recorded)
        return true;
    OWNED_STRING path = string_join(store_path, RECORD_SUFFIX);
    int fd = open_beside(store_path, path, error);
    if (fd < 0)
        return false;
    close(fd);
    OWNED_TEXT text = { 0 };
    text_add_format(&text, "%s\n", timestamp_format(revoked_at).text);
    struct stat written;
    return file_replace(path, &text, STORE_MODE, REPLACE_FLAGS, &written, error);
}

static void write_under_lock(void *arg)
{
    struct file_store *self = arg;
    OWNED_STRING path = resolve(self->store.name);
    self->result =
        (struct store_result){ .attempt = { .outcome = OUTCOME_FIXABLE, .error = self->error.text } };
    /* Where the store is a mount point, the lock beside it would fail first and blame the directory. */
    if (!file_replace(path, NULL, STORE_MODE, 0, NULL, &self->error) && errno == EBUSY)
        return;
    int lock = take_lock(path, &self->error);
    if (lock < 0)
        return;
    OWNED_TEXT found = { 0 };
    struct stat written;
    if (read_contents(path, &found, &self->error)) {
        self->result.conflict = !same_string(text_string(&found), text_string(&self->seen));
        if (!self->result.conflict &&
            file_replace(path, &self->contents, STORE_MODE, REPLACE_FLAGS, &written, &self->error) &&
            raise_record(path, self->revoked_at, &self->error))
            self->result.attempt.outcome = OUTCOME_OK;
    }
    close(lock);
}

static void on_written(void *arg)
{
    struct file_store *self = arg;
    text_free(&self->contents);
    self->store.done(&self->result, self->store.arg);
}

static void write_store(struct key_store *store, const char *contents, int64_t revoked_at)
{
    struct file_store *self = (struct file_store *)store;
    struct error error = { "" };
    if (!contents) {
        OWNED_STRING path = resolve(store->name);
        bool could = file_replace(path, NULL, STORE_MODE, 0, NULL, &error);
        store_report(store, could ? OUTCOME_OK : OUTCOME_FIXABLE, error.text);
        return;
    }
    text_free(&self->contents);
    text_add(&self->contents, contents);
    self->revoked_at = revoked_at;
    if (!worker_start(&self->worker, self->loop->base, &error))
        store_report(store, OUTCOME_TRANSIENT, error.text);
}

static void destroy(struct key_store *store)
{
    struct file_store *self = (struct file_store *)store;
    worker_cancel(&self->worker);
    text_free(&self->seen);
    text_free(&self->contents);
    memory_free(store->name);
    memory_free(self);
}

struct key_store *file_store_new(struct loop *loop, enum store_use use, const char *path)
{
    struct file_store *self = memory_new(1, sizeof *self);
    self->store = (struct key_store){
        .name = string_copy(path), .use = use, .read = read_store, .write = write_store, .destroy = destroy
    };
    self->loop = loop;
    struct stat status;
    OWNED_STRING warning =
        string_join(use == STORE_OF_CA ? "CA_STORE" : "KEY_STORE",
                    ": every user may read the file, which holds private keys; chmod 600 it");
    if (stat(path, &status) == 0 && status.st_size > 0 && S_ISREG(status.st_mode) && status.st_mode & S_IROTH)
        LOG(LOG_LEVEL_WARN, "doubtful setting", LOG_STRING("warning", warning));
    self->worker = (struct worker){ .run = write_under_lock, .done = on_written, .arg = self };
    return &self->store;
}
