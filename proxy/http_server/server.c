#include "http_server/server.h"

#include "base/log.h"
#include "http_server/request.h"
#include "http_server/tls_server.h"

enum { MAX_HEADER_BYTES = 64 * 1024, MAX_BODY_BYTES = 64 * 1024, ALL_METHODS = 0xffff };

struct server {
    struct server_options options;
    struct evhttp *http;
    struct evhttp_bound_socket *socket; /* NULL once it has stopped listening */
    struct listener listener;
    struct tls_server *tls;
    bool end_keep_alive;
    unsigned parked;
};

static struct bufferevent *on_accept(struct event_base *base, void *arg)
{
    struct server *server = arg;
    struct bufferevent *stream = server->tls
                                     ? tls_server_new_stream(server->tls, base)
                                     : must_have(bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE));
    connections_admit(&server->listener, stream, server->tls != NULL);
    return stream;
}

static void on_request(struct evhttp_request *http, void *arg)
{
    struct server *server = arg;
    struct connection *connection = connections_hold(server->listener.connections, http);
    if (!connection)
        return;
    struct request *request = memory_new(1, sizeof *request);
    *request = (struct request){ .http = http,
                                 .connection = connection,
                                 .end_keep_alive = &server->end_keep_alive,
                                 .parked_count = &server->parked,
                                 .max_connections = server->options.max_connections };
    const char *framing_error = request_framing_error(request);
    if (framing_error) {
        static const bool always = true;
        request->end_keep_alive = &always;
        request_reply_error(request, HTTP_BADREQUEST, "invalid_request", framing_error);
        return;
    }
    server->options.handle(request, server->options.arg);
}

struct server *server_new(struct loop *loop, struct connections *connections,
                          const struct server_options *options, struct error *error)
{
    struct event_base *base = loop->base;
    struct tls_server *tls = NULL;
    if (options->tls.certificate_file && !(tls = tls_server_new(loop->watcher, &options->tls, error)))
        return NULL;
    struct address bound = options->address;
    int fd = address_listen(&bound, error);
    if (fd < 0) {
        tls_server_free(tls);
        return NULL;
    }
    struct server *server = memory_new(1, sizeof *server);
    *server = (struct server){ .options = *options, .http = must_have(evhttp_new(base)), .tls = tls };
    server->options.address = bound;
    evhttp_set_max_headers_size(server->http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(server->http, MAX_BODY_BYTES);
    evhttp_set_allowed_methods(server->http, ALL_METHODS); /* so that the 405 is ours */
    evhttp_set_bevcb(server->http, on_accept, server);
    evhttp_set_gencb(server->http, on_request, server);

    unsigned flags = LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC;
    server->listener.socket = must_have(evconnlistener_new(base, NULL, NULL, flags, 0, fd));
    server->listener.max_connections = options->max_connections;
    server->socket = must_have(evhttp_bind_listener(server->http, server->listener.socket));
    connections_add_listener(connections, &server->listener);
    LOG(LOG_LEVEL_INFO, "listening", LOG_STRING("listener", options->name),
        LOG_STRING("address", address_format(&bound).text), LOG_STRING("scheme", tls ? "https" : "http"));
    return server;
}

void server_end_keep_alive(struct server *server)
{
    server->end_keep_alive = true;
}

void server_stop_listening(struct server *server)
{
    if (!server->socket)
        return;
    connections_drain(&server->listener);
    evhttp_del_accept_socket(server->http, server->socket);
    server->socket = NULL;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    server_stop_listening(server);
    evhttp_free(server->http);
    connections_remove_listener(&server->listener);
    tls_server_free(server->tls);
    memory_free(server);
}

const struct address *server_address(const struct server *server)
{
    return &server->options.address;
}

const char *server_name(const struct server *server)
{
    return server->options.name;
}

const struct listener *server_counts(const struct server *server)
{
    return &server->listener;
}
