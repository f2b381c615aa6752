/* For quoting a peer, which may repeat what we sent it. */
#pragma once

#include "base/string_list.h"

/* Returns the first `limit` bytes of `quoted` as a new
 * string, with "[hidden]" for any JWT, and for each of the `secrets` or any ten bytes in a row from one, in
 * either case. List a secret in each encoding in which it was sent. Call this before cutting `quoted`. */
__attribute__((returns_nonnull)) char *string_redact(const char *quoted, size_t limit, char *const *secrets,
                                                     size_t count);

/* Adds to those the password in `url`, which may be NULL: as written, decoded, and as HTTP Basic sends it. */
void secrets_add_from_url(struct strings *secrets, const char *url);
