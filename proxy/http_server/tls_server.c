#include "http_server/tls_server.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>
#include <time.h>

#include "jose/base64url.h"

enum {
    MAX_CLIENT_CHAIN_BYTES = 32 * 1024,
    MAX_NAME_BYTES = 1024,
    IDENTITY_DIGEST_BYTES = 18,
};

struct tls_server {
    struct tls_files *files;
    const struct kept_certificate *kept;
    SSL_CTX *context;
    unsigned generation;
};

/* A failure sends the alert internal_error. */
static int present_kept(SSL *tls, void *server)
{
    return kept_certificate_present(((const struct tls_server *)server)->kept, tls);
}

static SSL_CTX *new_context(struct tls_server *server)
{
    const struct tls_files *files = server->files;
    SSL_CTX *context = must_have(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    /* No resumption: it would keep state for unauthenticated callers, and let a client outlive its
     * certificate. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_max_cert_list(context, MAX_CLIENT_CHAIN_BYTES);
#ifdef SSL_OP_NO_RX_CERTIFICATE_COMPRESSION
    /* A chain's memory is counted by the bytes that arrived, so it may not come compressed (RFC 8879). */
    SSL_CTX_set_options(context, SSL_OP_NO_RX_CERTIFICATE_COMPRESSION);
#endif
    if (server->kept) {
        SSL_CTX_set_cert_cb(context, present_kept, server);
        SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    }
    if (tls_files_authorities(files))
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    /* The client picks the group, and any other would let an unauthenticated caller order several times the
     * work. */
    int groups[] = { NID_X25519, NID_X9_62_prime256v1 };
    if (SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") != 1 ||
        SSL_CTX_set1_groups(context, groups, COUNT_OF(groups)) != 1 || !tls_files_apply(files, context))
        abort(); /* the files passed this very test when they were loaded */
    return context;
}

struct tls_server *tls_server_new(struct watcher *watcher, const struct tls_paths *paths,
                                  const struct kept_certificate *kept, struct error *error)
{
    struct tls_files *files = tls_files_new(watcher, paths, error);
    if (!files)
        return NULL;
    struct tls_server *server = memory_new(1, sizeof *server);
    *server = (struct tls_server){ .files = files, .kept = kept, .generation = tls_files_generation(files) };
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

SSL *tls_server_accept(struct tls_server *server, unsigned *generation)
{
    SSL *tls = must_have(SSL_new(current_context(server)));
    SSL_set_accept_state(tls);
    *generation = server->generation;
    return tls;
}

static bool has_expired(STACK_OF(X509) * chain)
{
    for (int i = 0; i < sk_X509_num(chain); i++)
        if (ASN1_TIME_cmp_time_t(X509_get0_notAfter(sk_X509_value(chain, i)), time(NULL)) <= 0)
            return true;
    return false;
}

bool tls_client_still_trusted(const struct tls_server *server, const SSL *tls, unsigned *verified)
{
    X509_STORE *authorities = tls_files_authorities(server->files);
    STACK_OF(X509) *chain = SSL_get0_verified_chain(tls);
    if (!authorities)
        return true;
    if (sk_X509_num(chain) < 1)
        return false;
    if (*verified == tls_files_generation(server->files) && !has_expired(chain))
        return true;
    X509_STORE_CTX *check = must_have(X509_STORE_CTX_new());
    bool trusted = X509_STORE_CTX_init(check, authorities, sk_X509_value(chain, 0), chain) == 1 &&
                   X509_STORE_CTX_set_default(check, "ssl_client") == 1 && X509_verify_cert(check) == 1;
    X509_STORE_CTX_free(check);
    ERR_clear_error();
    if (trusted)
        *verified = tls_files_generation(server->files);
    return trusted;
}

static char *identity_digest(const X509 *certificate)
{
    OWNED_TEXT parts = { 0 }; /* DER, in which each part gives its own length */
    const X509_NAME *names[] = { X509_get_issuer_name(certificate), X509_get_subject_name(certificate) };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const unsigned char *der = NULL;
        size_t length = 0;
        X509_NAME_get0_der(names[i], &der, &length);
        text_add_bytes(&parts, der, length);
    }
    int place = X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1);
    if (place >= 0) {
        const ASN1_OCTET_STRING *der = X509_EXTENSION_get_data(X509_get_ext(certificate, place));
        text_add_bytes(&parts, ASN1_STRING_get0_data(der), (size_t)ASN1_STRING_length(der));
    }
    unsigned char digest[SHA256_DIGEST_LENGTH];
    must_have(SHA256((const unsigned char *)parts.data, parts.length, digest));
    OWNED_TEXT id = { 0 };
    base64url_encode(digest, IDENTITY_DIGEST_BYTES, &id);
    return string_copy(id.data);
}

/* SPIFFE puts the identity in an alternative name, under a subject that is empty or the same for all. They
 * are left out only where they are host names, and the subject's common name is one of them. */
static void add_alternative_names(const X509 *certificate, struct text *name)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    STACK_OF(CONF_VALUE) *printed = names ? i2v_GENERAL_NAMES(NULL, names, NULL) : NULL;
    OWNED_TEXT list = { 0 };
    bool hosts_only = true;
    bool names_subject = false;
    for (int i = 0; i < sk_CONF_VALUE_num(printed); i++) {
        const CONF_VALUE *each = sk_CONF_VALUE_value(printed, i);
        int type = 0;
        GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &type);
        const char *common_name = strstr(text_string(name), "/CN=");
        hosts_only = hosts_only && (type == GEN_DNS || type == GEN_IPADD);
        names_subject =
            names_subject || (common_name && same_string(common_name + strlen("/CN="), each->value));
        text_add_format(&list, "%s%s:%s", i || name->length ? " " : "", each->name,
                        each->value ? each->value : "");
    }
    if (!hosts_only || !names_subject)
        text_add(name, text_string(&list));
    sk_CONF_VALUE_pop_free(printed, X509V3_conf_free);
    GENERAL_NAMES_free(names);
    ERR_clear_error();
}

void tls_client_identity(const SSL *tls, struct client_identity *out)
{
    const X509 *certificate = SSL_get0_peer_certificate(tls);
    if (!certificate)
        return;
    out->id = identity_digest(certificate);
    char *subject = X509_NAME_oneline(X509_get_subject_name(certificate), NULL, 0);
    OWNED_TEXT name = { 0 };
    text_add(&name, subject ? subject : "");
    OPENSSL_free(subject);
    add_alternative_names(certificate, &name);
    /* Cut short, or with what OpenSSL escapes or cannot print, two names could read the same. */
    if (name.length == 0 || name.length > MAX_NAME_BYTES || strpbrk(name.data, "\\<")) {
        text_truncate(&name, MAX_NAME_BYTES);
        text_add_format(&name, " #%s", out->id);
    }
    out->name = string_copy(name.data);
}

void client_identity_free(struct client_identity *identity)
{
    string_release(&identity->name);
    string_release(&identity->id);
}
