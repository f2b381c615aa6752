#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/clock.h"

enum { CHUNK_SIZE = 4096, DRAFT_DIGITS = 16, MAX_DRAFTS = 8, USUAL_PIPE_WAIT_MS = 30000 };

#define DRAFT ".draft-"

/* What a pipe gave, as it gives nothing twice. */
struct drained {
    struct stat status;
    struct text contents;
    const char *problem;
    struct drained *next;
};

static _Thread_local int64_t pipe_wait_ms; /* 0 if they are not allowed */
static _Thread_local struct drained *drained_pipes;

void file_allow_pipes(int64_t timeout_ms)
{
    pipe_wait_ms = timeout_ms > 0 ? timeout_ms : USUAL_PIPE_WAIT_MS;
}

void file_forget_pipes(void)
{
    for (struct drained *each; (each = drained_pipes);) {
        drained_pipes = each->next;
        text_free(&each->contents);
        memory_free(each);
    }
}

/* Some programs give their children a socket in place of a pipe. */
static bool find_pipe(const char *path, struct stat *status)
{
    return stat(path, status) == 0 && (S_ISFIFO(status->st_mode) || S_ISSOCK(status->st_mode));
}

bool file_is_pipe(const char *path)
{
    return find_pipe(path, &(struct stat){ 0 });
}

/* These four return what is wrong, or NULL. A `deadline` of 0 means that there is nothing to wait for. */
static const char *await_input(int fd, int64_t deadline)
{
    int64_t left_ms = deadline - clock_monotonic_ms();
    sigset_t none; /* signals that are held get through meanwhile */
    sigemptyset(&none);
    int ready = left_ms <= 0 ? 0
                             : ppoll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
                                     &(struct timespec){ left_ms / 1000, left_ms % 1000 * 1000000 }, &none);
    if (ready < 0)
        return errno == EINTR ? "a signal interrupted the wait for the pipe" : strerror(errno);
    return ready == 0 ? "the pipe was not written and closed in time" : NULL;
}

static const char *read_to_end(int fd, size_t max_size, int64_t deadline, struct text *out)
{
    for (ssize_t got = 1; got > 0 && out->length <= max_size;) {
        const char *problem = deadline ? await_input(fd, deadline) : NULL;
        if (problem)
            return problem;
        size_t before = out->length;
        got = read(fd, text_extend(out, CHUNK_SIZE), CHUNK_SIZE);
        if (got < 0)
            return strerror(errno);
        text_truncate(out, before + (size_t)got);
    }
    if (strlen(text_string(out)) != out->length)
        return "it is binary or UTF-16; save it as UTF-8 text";
    return deadline && out->length == 0 ? "the pipe is empty" : NULL;
}

static const char *read_open_file(int fd, size_t max_size, struct text *out)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return "it is not a regular file";
    if ((size_t)status.st_size <= max_size) /* growing by doubling would take three times the room */
        text_grow(out, (size_t)status.st_size + CHUNK_SIZE + 1);
    return read_to_end(fd, max_size, 0, out);
}

static const char *read_pipe(const char *path, const struct stat *status, size_t max_size, struct text *out)
{
    struct drained *known = drained_pipes;
    while (known && (known->status.st_dev != status->st_dev || known->status.st_ino != status->st_ino))
        known = known->next;
    if (!known) {
        /* Standard input cannot be opened again if it is a socket, or another user's pipe. */
        int fd = same_string(path, "/dev/stdin") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd < 0)
            return strerror(errno);
        known = memory_new(1, sizeof *known);
        *known = (struct drained){ .status = *status, .next = drained_pipes };
        drained_pipes = known;
        known->problem = read_to_end(fd, max_size, clock_monotonic_ms() + pipe_wait_ms, &known->contents);
        close(fd);
    }
    text_add(out, text_string(&known->contents));
    return known->problem;
}

bool file_read(const char *path, size_t max_size, struct text *out, struct error *error)
{
    struct stat status;
    int open_error = 0;
    const char *problem = NULL;
    if (pipe_wait_ms > 0 && find_pipe(path, &status)) {
        problem = read_pipe(path, &status, max_size, out);
    } else {
        int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not stop the loop */
        open_error = fd < 0 ? errno : 0;
        problem = fd < 0 ? strerror(open_error) : read_open_file(fd, max_size, out);
        if (fd >= 0)
            close(fd);
    }
    if (problem) {
        error_set(error, "cannot read %s: %s%s", path, problem,
                  is_quoted(path) ? "; the path " IN_QUOTES : "");
    } else if (out->length > max_size) {
        error_set(error, "%s is larger than the limit of %zu KiB", path, max_size / 1024);
    } else {
        text_drop_byte_order_mark(out);
        return true;
    }
    text_free(out);
    errno = open_error;
    return false;
}

bool file_read_token(const char *path, struct text *out, struct error *error)
{
    return file_read(path, FILE_MAX_TOKEN_SIZE, out, error) && file_take_token(path, out, error);
}

bool file_take_token(const char *path, struct text *out, struct error *error)
{
    text_trim(out);
    if (is_visible_word(text_string(out)))
        return true;
    if (out->length == 0)
        error_set(error, "the token file %s is empty", path);
    else
        error_set(error, "the token file %s must hold the bare token on one line, and nothing else", path);
    errno = out->length == 0 ? ENODATA : EINVAL;
    text_free(out);
    return false;
}

static bool write_all(int fd, const struct text *contents)
{
    for (size_t done = 0; done < contents->length;) {
        ssize_t wrote = write(fd, contents->data + done, contents->length - done);
        if (wrote < 0)
            return false;
        done += (size_t)wrote;
    }
    return true;
}

/* One step along a path. A link is followed only where nobody but its directory's owner can have made it. */
static int enter(int directory, const char *name)
{
    struct stat status = { 0 };
    bool shared = fstat(directory, &status) != 0 || status.st_mode & (S_IWGRP | S_IWOTH);
    int next = openat(directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC | (shared ? O_NOFOLLOW : 0));
    int cause = errno;
    if (next < 0 && shared && fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(status.st_mode))
        cause = ELOOP;
    close(directory);
    errno = cause;
    return next;
}

/* Returns the directory that `path` is in, or -1. `name` is set to the rest of the path. */
static int open_directory_of(const char *path, const char **name)
{
    int directory = open(*path == '/' ? "/" : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (const char *slash; directory >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        OWNED_STRING step = must_have(strndup(path, (size_t)(slash - path)));
        directory = *step ? enter(directory, step) : directory;
    }
    *name = *path ? path : ".";
    return directory;
}

static bool is_directory(int directory, const char *name)
{
    struct stat status;
    return fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

/* Before Linux 5.8 only the rename tells. */
static bool is_mounted_file(int directory, const char *name)
{
    struct statx status;
    return statx(directory, name, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) == 0 &&
           status.stx_attributes & STATX_ATTR_MOUNT_ROOT && !S_ISDIR(status.stx_mode);
}

static bool put_in_place(int directory, const char *draft, const char *name, unsigned flags)
{
    OWNED_STRING aside = string_join(".displaced", draft);
    if (flags & REPLACE_DIRECTORY && is_directory(directory, name) &&
        unlinkat(directory, name, AT_REMOVEDIR) != 0)
        (void)renameat(directory, name, directory, aside);
    if (renameat(directory, draft, directory, name) != 0)
        return false;
    int listing = flags & REPLACE_DURABLY ? openat(directory, ".", O_RDONLY | O_CLOEXEC) : -1;
    if (listing >= 0) {
        (void)fsync(listing); /* the file is in place, whatever this says */
        close(listing);
    }
    return true;
}

/* Returns 0, or why not. */
static int replace_in(int directory, const char *name, const struct text *contents, mode_t mode,
                      unsigned flags, struct stat *written)
{
    if (!contents && is_directory(directory, name))
        return EISDIR;
    if (is_mounted_file(directory, name))
        return EBUSY;
    unsigned long long random = 0;
    if (getrandom(&random, sizeof random, 0) < 0)
        return errno;
    OWNED_STRING draft = flags & REPLACE_UNDER_LOCK ? string_join(DRAFT, name)
                                                    : string_format(DRAFT "%0*llx", DRAFT_DIGITS, random);
    if (flags & REPLACE_UNDER_LOCK)
        unlinkat(directory, draft, 0);
    int fd = openat(directory, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return errno;
    struct stat old;
    if (flags & REPLACE_KEEPING_OWNER && fstatat(directory, name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
        geteuid() == 0)
        (void)!fchown(fd, old.st_uid, old.st_gid);
    bool ok = !contents || (write_all(fd, contents) && fchmod(fd, mode) == 0 &&
                            (!(flags & REPLACE_DURABLY) || fsync(fd) == 0) &&
                            put_in_place(directory, draft, name, flags) && fstat(fd, written) == 0);
    int cause = ok ? 0 : errno;
    if (!ok || !contents)
        unlinkat(directory, draft, 0);
    close(fd);
    return cause;
}

static const char *advice_on_writing(int cause)
{
    if (cause == ENOSPC || cause == EDQUOT)
        return "free some room on its volume";
    if (cause == EBUSY)
        return "it is a mount point, as with subPath, and cannot be replaced: mount its directory instead";
    if (cause == EMFILE || cause == ENFILE)
        return "raise the limit on open files";
    return cause == EISDIR ? "name a file" : "its directory must exist, and be writable by this user";
}

bool file_replace(const char *path, const struct text *contents, mode_t mode, unsigned flags,
                  struct stat *written, struct error *error)
{
    const char *name = NULL;
    int directory = open_directory_of(path, &name);
    int cause = directory < 0 ? errno : ENOENT;
    /* Another process that starts may take our draft for a leftover. */
    for (int drafts = 0; directory >= 0 && cause == ENOENT && drafts < MAX_DRAFTS; drafts++)
        cause = replace_in(directory, name, contents, mode, flags, written);
    if (directory >= 0)
        close(directory);
    if (cause == ELOOP)
        error_set(error,
                  "cannot write %s: it leads through a link in a directory that others can write to; "
                  "give the real path",
                  path);
    else if (cause)
        error_set(error, "cannot write %s: %s; %s", path, strerror(cause), advice_on_writing(cause));
    errno = cause;
    return cause == 0;
}

static bool is_draft(const char *name)
{
    return starts_with(name, DRAFT) && strlen(name) == strlen(DRAFT) + DRAFT_DIGITS &&
           strspn(name + strlen(DRAFT), "0123456789abcdef") == DRAFT_DIGITS;
}

static void remove_drafts(int directory)
{
    int fd = openat(directory, ".", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    DIR *listing = must_have(fdopendir(fd));
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (is_draft(entry->d_name))
            unlinkat(directory, entry->d_name, 0);
    closedir(listing);
}

/* A file with a second name may be any file, which somebody has linked here. */
static bool is_too_open(const struct stat *status, mode_t mode)
{
    return S_ISREG(status->st_mode) && status->st_nlink == 1 && status->st_mode & ACCESSPERMS & ~mode;
}

static void narrow_mode(int directory, const char *name, mode_t mode)
{
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !is_too_open(&status, mode))
        return;
    int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (fd < 0)
        return;
    if (fstat(fd, &status) == 0 && is_too_open(&status, mode)) /* it may have been swapped meanwhile */
        (void)fchmod(fd, status.st_mode & mode);
    close(fd);
}

void file_tidy(const char *path, mode_t mode)
{
    const char *name = NULL;
    int directory = open_directory_of(path, &name);
    if (directory < 0)
        return;
    remove_drafts(directory);
    narrow_mode(directory, name, mode);
    close(directory);
}

/* With every link resolved but the last, which a rename does not follow. The file need not exist. */
static char *entry_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    OWNED_STRING directory = string_format("%.*s.", (int)(name - path), path);
    OWNED_STRING resolved = realpath(directory, NULL);
    return resolved ? string_format("%s/%s", resolved, name) : string_copy(path);
}

bool file_is_same_entry(const char *a, const char *b)
{
    OWNED_STRING first = entry_of(a);
    OWNED_STRING second = entry_of(b);
    return same_string(first, second);
}

bool file_would_replace(const char *path, const char *other)
{
    if (!other)
        return false;
    OWNED_STRING target = realpath(other, NULL);
    return file_is_same_entry(path, other) || (target && file_is_same_entry(path, target));
}

bool file_is_intact(const char *path, const struct stat *written, const struct text *contents)
{
    struct stat now;
    if (lstat(path, &now) != 0 || now.st_dev != written->st_dev || now.st_ino != written->st_ino ||
        now.st_size != written->st_size || now.st_mode != written->st_mode ||
        now.st_ctim.tv_sec != written->st_ctim.tv_sec || now.st_ctim.tv_nsec != written->st_ctim.tv_nsec)
        return false;
    /* A write through a shared mapping need not change the times. */
    int fd = contents ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW) : -1;
    if (fd < 0) /* or its mode keeps us out */
        return true;
    OWNED_TEXT found = { 0 };
    bool same =
        read(fd, text_extend(&found, contents->length), contents->length) == (ssize_t)contents->length &&
        memcmp(found.data, contents->data, contents->length) == 0;
    close(fd);
    return same;
}
