/* The CA files of many issuers. Each path is watched once and each certificate is kept once, undecoded:
 * OpenSSL takes 4 KiB for one. A handshake decodes only those that could vouch for its peer. */
#pragma once

#include <openssl/ssl.h>
#include <stdbool.h>
#include <stddef.h>

#include "loop/watch.h"

/* Bytes that many holders share, up to a limit. */

struct quota {
    size_t limit;
    size_t small; /* a holder may have this much whatever the others took */
    size_t used;
};

/* Whether a holder, whose bytes are already counted in `used`, may keep them. */
static inline bool quota_allows(const struct quota *quota, size_t held)
{
    return held <= quota->small || quota->used <= quota->limit;
}

struct ca_pool;
struct ca_file;

struct ca_pool *ca_pool_new(struct watcher *watcher, struct quota *quota);
void ca_pool_free(struct ca_pool *pool); /* after its files */

bool ca_file_is_open(const struct ca_pool *pool, const char *path);
struct ca_file *ca_file_open(struct ca_pool *pool, const char *path, struct error *error);
void ca_file_close(struct ca_file *file); /* takes NULL */

/* Goes up with each reload. */
unsigned ca_file_generation(const struct ca_file *file);

/* Makes `context` trust this file alone. The file must outlast its handshakes. */
void ca_file_apply(struct ca_file *file, SSL_CTX *context);
