/* Small text files, as people and Kubernetes write them. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum { FILE_MAX_SIZE = 1024 * 1024, FILE_MAX_TOKEN_SIZE = 32 * 1024 };

/* Reads a regular file into the empty `out`, less its byte order mark. On failure errno is ENOENT if, and
 * only if, it does not exist. */
MUST_CHECK bool file_read(const char *path, size_t max_size, struct text *out, struct error *error);

/* Reads a credential: one word, without the white space around it, that is safe in an HTTP header.
 * errno is ENODATA if the file is blank. */
MUST_CHECK bool file_read_token(const char *path, struct text *out, struct error *error);

/* The same, for a file that has been read into `out`. */
MUST_CHECK bool file_take_token(const char *path, struct text *out, struct error *error);
