#include "net/tls_server.h"

#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

enum {
    MAX_CLIENT_CHAIN_BYTES = 32 * 1024,
    ORDINARY_HANDSHAKE_BYTES = 8 * 1024,
    ORDINARY_HANDSHAKE_COST = 48 * 1024,
    LARGE_HANDSHAKE_COST = 384 * 1024,
};

struct tls_server {
    struct tls_files *files;
    SSL_CTX *context;
    unsigned generation;
};

static SSL_CTX *new_context(struct tls_server *server)
{
    const struct tls_files *files = server->files;
    SSL_CTX *context = must_have(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_app_data(context, server);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    /* No resumption: it would keep state for strangers, and let a client outlive its certificate. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_max_cert_list(context, MAX_CLIENT_CHAIN_BYTES);
    if (tls_files_authorities(files))
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    /* The client picks the group, and any other would let a stranger order several times the work. */
    int groups[] = { NID_X25519, NID_X9_62_prime256v1 };
    if (SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") != 1 ||
        SSL_CTX_set1_groups(context, groups, COUNT_OF(groups)) != 1 || !tls_files_apply(files, context))
        abort(); /* the files passed this very test when they were loaded */
    return context;
}

struct tls_server *tls_server_new(struct watcher *watcher, const struct tls_paths *paths, struct error *error)
{
    struct tls_files *files = tls_files_new(watcher, paths, error);
    if (!files)
        return NULL;
    struct tls_server *server = memory_new(1, sizeof *server);
    *server = (struct tls_server){ .files = files, .generation = tls_files_generation(files) };
    server->context = new_context(server);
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

static SSL_CTX *current_context(struct tls_server *server)
{
    if (server->generation != tls_files_generation(server->files)) {
        SSL_CTX_free(server->context); /* each open connection holds a reference */
        server->context = new_context(server);
        server->generation = tls_files_generation(server->files);
    }
    return server->context;
}

struct bufferevent *tls_server_new_stream(struct tls_server *server, struct event_base *base)
{
    return must_have(bufferevent_openssl_socket_new(base, -1, must_have(SSL_new(current_context(server))),
                                                    BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE));
}

size_t tls_memory_cost(const SSL *tls)
{
    if (!SSL_in_init(tls))
        return SSL_has_pending(tls) ? TLS_RECORD_COST : 0;
    /* OpenSSL makes room for a ClientHello, up to 128 KiB, as soon as four bytes announce it. */
    bool large = SSL_get_state(tls) == TLS_ST_SR_CLNT_HELLO ||
                 BIO_number_read(SSL_get_rbio(tls)) > ORDINARY_HANDSHAKE_BYTES;
    return large ? LARGE_HANDSHAKE_COST : ORDINARY_HANDSHAKE_COST;
}

const char *tls_handshake_failure(void)
{
    unsigned long failure = ERR_peek_last_error();
    if (ERR_GET_LIB(failure) != ERR_LIB_SSL || ERR_GET_REASON(failure) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
        return NULL;
    return ERR_reason_error_string(failure);
}

static bool has_expired(STACK_OF(X509) * chain)
{
    for (int i = 0; i < sk_X509_num(chain); i++)
        if (X509_cmp_current_time(X509_get0_notAfter(sk_X509_value(chain, i))) <= 0)
            return true;
    return false;
}

bool tls_client_still_trusted(const SSL *tls)
{
    SSL_CTX *first = SSL_get_SSL_CTX(tls);
    struct tls_server *server = SSL_CTX_get_app_data(first);
    X509_STORE *authorities = tls_files_authorities(server->files);
    STACK_OF(X509) *chain = SSL_get0_verified_chain(tls);
    if (!authorities)
        return true;
    if (sk_X509_num(chain) < 1)
        return false;
    if (first == current_context(server) && !has_expired(chain))
        return true;
    X509_STORE_CTX *check = must_have(X509_STORE_CTX_new());
    bool trusted = X509_STORE_CTX_init(check, authorities, sk_X509_value(chain, 0), chain) == 1 &&
                   X509_STORE_CTX_set_default(check, "ssl_client") == 1 && X509_verify_cert(check) == 1;
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    return trusted;
}

/* SPIFFE and cert-manager leave the subject empty, and put the identity in an alternative name. */
static char *name_without_subject(const X509 *certificate)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    STACK_OF(CONF_VALUE) *printed = names ? i2v_GENERAL_NAMES(NULL, names, NULL) : NULL;
    const CONF_VALUE *first = sk_CONF_VALUE_value(printed, 0);
    char *name =
        first && first->value ? string_format("%s:%.255s", first->name, first->value) : string_copy("");
    sk_CONF_VALUE_pop_free(printed, X509V3_conf_free);
    GENERAL_NAMES_free(names);
    return name;
}

char *tls_client_name(const SSL *tls)
{
    X509 *certificate = SSL_get0_peer_certificate(tls);
    if (!certificate)
        return NULL;
    if (X509_NAME_entry_count(X509_get_subject_name(certificate)) == 0)
        return name_without_subject(certificate);
    char subject[256];
    return string_copy(X509_NAME_oneline(X509_get_subject_name(certificate), subject, sizeof subject));
}
