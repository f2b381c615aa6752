#include "net/tls_server.h"

#include <event2/bufferevent_ssl.h>
#include <stdlib.h>

struct tls_server {
    struct tls_files *files;
    SSL_CTX *context;
    unsigned generation;
};

static SSL_CTX *new_context(const struct tls_files *files)
{
    SSL_CTX *context = must_have(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    /* No resumption: it would keep state for strangers, and let a client outlive its certificate. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_max_cert_list(context, 32L * 1024);
    if (tls_files_have_ca(files))
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    if (SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") != 1 ||
        !tls_files_apply(files, context))
        abort(); /* the files passed this very test when they were loaded */
    return context;
}

struct tls_server *tls_server_new(struct watcher *watcher, const struct tls_paths *paths, struct error *error)
{
    struct tls_files *files = tls_files_new(watcher, paths, error);
    if (!files)
        return NULL;
    struct tls_server *server = memory_new(1, sizeof *server);
    *server = (struct tls_server){ files, new_context(files), tls_files_generation(files) };
    return server;
}

void tls_server_free(struct tls_server *server)
{
    if (!server)
        return;
    SSL_CTX_free(server->context);
    tls_files_free(server->files);
    memory_free(server);
}

struct bufferevent *tls_server_new_stream(struct tls_server *server, struct event_base *base)
{
    if (server->generation != tls_files_generation(server->files)) {
        SSL_CTX_free(server->context); /* each open connection holds a reference */
        server->context = new_context(server->files);
        server->generation = tls_files_generation(server->files);
    }
    return must_have(bufferevent_openssl_socket_new(base, -1, must_have(SSL_new(server->context)),
                                                    BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE));
}
