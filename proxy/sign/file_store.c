/* A key store in a file, which several processes on one host may share. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "loop/worker.h"
#include "sign/key_store.h"

enum { LOCK_TRIES = 200, LOCK_PAUSE_US = 10000, STORE_MODE = 0600 };

struct file_store {
    struct key_store store;
    struct loop *loop;
    struct text seen; /* by the last read */

    /* The worker's while it runs. */
    struct worker worker;
    struct text contents;
    struct store_result result;
    struct error error;
};

static bool read_contents(const char *path, struct text *out, struct error *error)
{
    return file_read(path, FILE_MAX_SIZE, out, error) || errno == ENOENT;
}

static void read_store(struct key_store *store)
{
    struct file_store *self = (struct file_store *)store;
    text_free(&self->seen);
    struct error error;
    if (read_contents(store->name, &self->seen, &error))
        store->done(&(struct store_result){ .attempt.outcome = OUTCOME_OK, .contents = &self->seen },
                    store->arg);
    else
        store_fail(store, OUTCOME_FIXABLE, &error);
}

/* A file of its own, since a lock on the store would go with the file that a rename replaces. */
static int take_lock(const char *store_path, struct error *error)
{
    OWNED_STRING path = string_join(store_path, ".lock");
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, STORE_MODE);
    if (fd < 0) {
        error_set(error, "cannot open %s: %s%s", path, strerror(errno),
                  errno == EMFILE || errno == ENFILE
                      ? ""
                      : "; its directory must exist, and be writable by this user");
        return -1;
    }
    struct stat lock;
    struct stat store;
    if (geteuid() == 0 && fstat(fd, &lock) == 0 && lock.st_nlink == 1 && lock.st_size == 0 &&
        lstat(store_path, &store) == 0)
        (void)!fchown(fd, store.st_uid, store.st_gid); /* root must not lock the service out */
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

static void write_under_lock(void *arg)
{
    struct file_store *self = arg;
    OWNED_STRING target = realpath(self->store.name, NULL); /* a rename would replace a link to the store */
    const char *path = target ? target : self->store.name;
    self->result =
        (struct store_result){ .attempt = { .outcome = OUTCOME_FIXABLE, .error = self->error.text } };
    int lock = take_lock(path, &self->error);
    if (lock < 0)
        return;
    OWNED_TEXT found = { 0 };
    struct stat written;
    if (read_contents(path, &found, &self->error)) {
        self->result.conflict = !same_string(text_string(&found), text_string(&self->seen));
        if (!self->result.conflict &&
            file_replace(path, &self->contents, STORE_MODE,
                         REPLACE_DURABLY | REPLACE_KEEPING_OWNER | REPLACE_UNDER_LOCK, &written,
                         &self->error))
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

static void write_store(struct key_store *store, const struct text *contents)
{
    struct file_store *self = (struct file_store *)store;
    struct error error = { "" };
    if (!contents) {
        bool could = file_replace(store->name, NULL, STORE_MODE, 0, NULL, &error);
        store->done(&(struct store_result){ .attempt = { .outcome = could ? OUTCOME_OK : OUTCOME_FIXABLE,
                                                         .error = error.text } },
                    store->arg);
        return;
    }
    text_free(&self->contents);
    text_add(&self->contents, contents->data);
    if (!worker_start(&self->worker, self->loop->base, &error))
        store_fail(store, OUTCOME_TRANSIENT, &error);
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

struct key_store *file_store_new(struct loop *loop, const char *path)
{
    struct file_store *self = memory_new(1, sizeof *self);
    self->store = (struct key_store){
        .name = string_copy(path), .read = read_store, .write = write_store, .destroy = destroy
    };
    self->loop = loop;
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size > 0 && S_ISREG(status.st_mode) && status.st_mode & S_IROTH)
        LOG(LOG_LEVEL_WARN, "doubtful setting",
            LOG_STRING("warning",
                       "KEY_STORE: every user may read the file, which holds private keys; chmod 600 it"));
    self->worker = (struct worker){ .run = write_under_lock, .done = on_written, .arg = self };
    return &self->store;
}
