/* What server.c, request.c and framing_error.c share. */
#pragma once

#include "http_server/connections.h"
#include "http_server/request.h"

struct request {
    struct evhttp_request *http;
    struct connection *connection;
    const bool *end_keep_alive; /* the server's, read when replying */
    unsigned held;              /* by the server when this one came, itself included */
    unsigned max_connections;
};

/* Why the request could mean two things to two parsers, or NULL. */
const char *request_framing_error(const struct request *request);
