/* The certificates and key of one side of TLS, kept up to date with their files. */
#pragma once

#include <openssl/ssl.h>

#include "loop/authorities.h"

/* Each may be NULL. The strings are copied. */
struct tls_paths {
    const char *ca_file;
    const char *ca_pem;       /* the text itself; used if there is no ca_file */
    const char *ca_directory; /* of PEM files; used if there is neither */
    const char *certificate_file;
    const char *key_file;
};

struct tls_files;

struct tls_files *tls_files_new(struct watcher *watcher, const struct tls_paths *paths, struct error *error);
void tls_files_free(struct tls_files *files);

/* NULL without a CA. Borrowed until the next reload. */
X509_STORE *tls_files_authorities(const struct tls_files *files);

/* Goes up with each reload. */
unsigned tls_files_generation(const struct tls_files *files);

/* Makes `context` trust our CAs alone, if we have any, and present our certificate, if we have one. */
MUST_CHECK bool tls_files_apply(const struct tls_files *files, SSL_CTX *context);
