#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CHUNK_SIZE = 4096 };

/* Returns what is wrong, or NULL. */
static const char *read_open_file(int fd, size_t max_size, struct text *out)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
        return "it is not a regular file";
    if ((size_t)status.st_size <= max_size) /* growing by doubling would take three times the room */
        text_grow(out, (size_t)status.st_size + CHUNK_SIZE + 1);
    for (ssize_t got = 1; got > 0 && out->length <= max_size;) {
        size_t before = out->length;
        got = read(fd, text_extend(out, CHUNK_SIZE), CHUNK_SIZE);
        if (got < 0)
            return strerror(errno);
        text_truncate(out, before + (size_t)got);
    }
    if (strlen(text_string(out)) != out->length)
        return "it is binary or UTF-16; save it as UTF-8 text";
    return NULL;
}

bool file_read(const char *path, size_t max_size, struct text *out, struct error *error)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not stop the loop */
    int open_error = fd < 0 ? errno : 0;
    const char *problem = fd < 0 ? strerror(open_error) : read_open_file(fd, max_size, out);
    if (fd >= 0)
        close(fd);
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

static bool is_no_directory(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return true;
    errno = EISDIR;
    return false;
}

bool file_replace(const char *path, const struct text *contents, mode_t mode, bool durable,
                  struct stat *written, struct error *error)
{
    const char *slash = strrchr(path, '/');
    OWNED_STRING draft = string_format("%.*s.draft-XXXXXX", slash ? (int)(slash + 1 - path) : 0, path);
    int fd = mkostemp(draft, O_CLOEXEC); /* under a name that nobody can guess, and never through a link */
    bool ok = fd >= 0 &&
              (contents ? write_all(fd, contents) && fchmod(fd, mode) == 0 && (!durable || fsync(fd) == 0) &&
                              rename(draft, path) == 0 && fstat(fd, written) == 0
                        : is_no_directory(path));
    int cause = errno;
    if (fd >= 0 && (!ok || !contents))
        unlink(draft);
    if (fd >= 0)
        close(fd);
    if (!ok)
        error_set(error, "cannot write %s: %s; %s", path, strerror(cause),
                  cause == ENOSPC || cause == EDQUOT ? "free some room on its volume"
                  : cause == EISDIR                  ? "name a file"
                                    : "its directory must exist, and be writable by this user");
    errno = cause;
    return ok;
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

bool file_is_intact(const char *path, const struct stat *written)
{
    struct stat now;
    return lstat(path, &now) == 0 && now.st_dev == written->st_dev && now.st_ino == written->st_ino &&
           now.st_size == written->st_size && now.st_mode == written->st_mode &&
           now.st_ctim.tv_sec == written->st_ctim.tv_sec && now.st_ctim.tv_nsec == written->st_ctim.tv_nsec;
}
