/* The CA certificates that a side of TLS trusts. Those at one path are parsed once for all who name it, and
 * kept up to date with it. */
#pragma once

#include <openssl/x509.h>

#include "loop/watch.h"

enum ca_source {
    CA_FILE,
    CA_DIRECTORY, /* of PEM files */
    CA_TEXT,      /* the PEM text itself */
};

struct authorities;

/* All or nothing: a damaged file is an error. `source` is copied. */
struct authorities *authorities_open(struct watcher *watcher, enum ca_source kind, const char *source,
                                     struct error *error);
void authorities_close(struct authorities *authorities); /* takes NULL */

X509_STORE *authorities_store(const struct authorities *authorities);   /* borrowed until the next reload */
unsigned authorities_generation(const struct authorities *authorities); /* goes up with each reload */

/* Read at the first use, and borrowed until the next; NULL if there are none. As in Go, they are those of a
 * file and of some directories: SSL_CERT_FILE replaces the usual file, and SSL_CERT_DIR the usual
 * directories.
 */
X509_STORE *system_roots(void);
bool system_roots_are_replaced(void); /* by either variable */
