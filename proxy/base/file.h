/* Small text files, as people and Kubernetes write them. */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"

enum { FILE_MAX_SIZE = 1024 * 1024, FILE_MAX_TOKEN_SIZE = 32 * 1024 };

/* Reads a regular file into the empty `out`, less its byte order mark. On failure errno is ENOENT if, and
 * only if, it does not exist. */
MUST_CHECK bool file_read(const char *path, size_t max_size, struct text *out, struct error *error);

/* For a command that may block: from now on this thread reads pipes too, each once, and keeps what they gave.
 * It waits for one for `timeout_ms`, or 30 s if that is 0. */
void file_allow_pipes(int64_t timeout_ms);
void file_forget_pipes(void);
bool file_is_pipe(const char *path);

/* Reads a credential: one word, without the white space around it, that is safe in an HTTP header.
 * errno is ENODATA if the file is blank. */
MUST_CHECK bool file_read_token(const char *path, struct text *out, struct error *error);

/* The same, for a file that has been read into `out`. */
MUST_CHECK bool file_take_token(const char *path, struct text *out, struct error *error);

enum replace_flag {
    REPLACE_DURABLY = 1 << 0,       /* wait for the disk */
    REPLACE_DIRECTORY = 1 << 1,     /* one that is in the way is removed if it is empty, and else renamed */
    REPLACE_KEEPING_OWNER = 1 << 2, /* when root replaces another user's file */
    REPLACE_UNDER_LOCK = 1 << 3,    /* there is no other writer, so a draft that a crash left is removed */
};

/* Puts a new file in the place of whatever is at `path`, so that a reader sees the old one or all of the new.
 * Others may write to the directory, so it opens nothing that is already there, and follows no link that they
 * could have made. On failure the old one stays, and errno says why. Without `contents` it only tries whether
 * it could. */
MUST_CHECK bool file_replace(const char *path, const struct text *contents, mode_t mode, unsigned flags,
                             struct stat *written, struct error *error);

/* Clears up after an earlier writer of `path`, as far as it can: removes the drafts that a crash left in the
 * directory, and takes from the file the permissions that `mode` lacks. */
void file_tidy(const char *path, mode_t mode);

/* Whether two paths spell one name in one directory. */
bool file_is_same_entry(const char *a, const char *b);

/* Whether file_replace(path) would replace `other`, which may be NULL, or the file that it leads to. A link
 * at `path` does not count: anyone may have left it there, and its target stays. */
bool file_would_replace(const char *path, const char *other);

/* Whether `path` itself is still that file, unchanged. `contents` may be NULL. */
bool file_is_intact(const char *path, const struct stat *written, const struct text *contents);
