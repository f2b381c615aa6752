/* An HTTP listener. */
#pragma once

#include "http_server/connections.h"
#include "http_server/request.h"
#include "loop/tls_files.h"
#include "net/address.h"

struct server_options {
    const char *name; /* for logs and metrics; must last */
    struct address address;
    unsigned max_connections;
    struct tls_paths tls; /* plain HTTP without a certificate; with a CA, clients need one too */
    void (*handle)(struct request *request, void *arg);
    void *arg;
};

struct server;

struct server *server_new(struct loop *loop, struct connections *connections,
                          const struct server_options *options, struct error *error);

/* The steps of stopping, in order. */
void server_end_keep_alive(struct server *server);
void server_stop_listening(struct server *server);
void server_free(struct server *server); /* after every request was answered */

const struct address *server_address(const struct server *server); /* as bound */
const char *server_name(const struct server *server);
const struct listener *server_counts(const struct server *server);
