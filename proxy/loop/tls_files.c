#include "loop/tls_files.h"

#include <openssl/err.h>

#include "base/pem.h"

struct identity {
    X509 *certificate;
    struct pem_contents chain; /* the certificates after the first */
    struct pem_contents key;
};

struct tls_files {
    struct authorities *authorities; /* NULL without a CA */
    char *certificate_file, *key_file;
    struct watch *certificate_watch, *key_watch;
    struct identity identity;
    unsigned generation;
};

static void identity_free(struct identity *identity)
{
    X509_free(identity->certificate);
    pem_contents_free(&identity->chain);
    pem_contents_free(&identity->key);
}

static bool identity_apply(const struct identity *identity, SSL_CTX *context)
{
    return SSL_CTX_use_cert_and_key(context, identity->certificate, identity->key.keys[0],
                                    identity->chain.certificates, 1) == 1;
}

static bool load_identity(void *arg, struct error *error)
{
    struct tls_files *files = arg;
    CLEANUP(identity_free) struct identity fresh = { 0 };
    if (!pem_read_file(files->certificate_file, &fresh.chain, error) ||
        !pem_read_file(files->key_file, &fresh.key, error))
        return false;
    if (!fresh.chain.certificates)
        return fail(error, "%s holds no certificate", files->certificate_file);
    if (fresh.key.key_count != 1 || !fresh.key.is_private[0])
        return fail(error, "%s must hold one private key", files->key_file);
    fresh.certificate = sk_X509_shift(fresh.chain.certificates);

    SSL_CTX *trial = must_have(SSL_CTX_new(TLS_method()));
    bool ok = identity_apply(&fresh, trial) ||
              fail(error, "the certificate %s cannot be used with the key %s: %s", files->certificate_file,
                   files->key_file, ERR_reason_error_string(ERR_peek_last_error()));
    SSL_CTX_free(trial);
    ERR_clear_error();
    if (!ok)
        return false;
    struct identity old = files->identity;
    files->identity = fresh;
    fresh = old;
    files->generation++;
    return true;
}

struct tls_files *tls_files_new(struct watcher *watcher, const struct tls_paths *paths, struct error *error)
{
    const char *ca = paths->ca_file ? paths->ca_file : paths->ca_pem ? paths->ca_pem : paths->ca_directory;
    enum ca_source kind = paths->ca_file ? CA_FILE : paths->ca_pem ? CA_TEXT : CA_DIRECTORY;
    struct authorities *authorities = ca ? authorities_open(watcher, kind, ca, error) : NULL;
    if (ca && !authorities)
        return NULL;
    struct tls_files *files = memory_new(1, sizeof *files);
    files->authorities = authorities;
    if (!paths->certificate_file)
        return files;
    files->certificate_file = string_copy(paths->certificate_file);
    files->key_file = string_copy(paths->key_file);
    files->certificate_watch = watch_new(watcher, files->certificate_file, load_identity, files);
    files->key_watch = watch_new(watcher, files->key_file, load_identity, files);
    if (load_identity(files, error))
        return files;
    tls_files_free(files);
    return NULL;
}

void tls_files_free(struct tls_files *files)
{
    if (!files)
        return;
    authorities_close(files->authorities);
    watch_free(files->certificate_watch);
    watch_free(files->key_watch);
    identity_free(&files->identity);
    memory_free(files->certificate_file);
    memory_free(files->key_file);
    memory_free(files);
}

X509_STORE *tls_files_authorities(const struct tls_files *files)
{
    return files->authorities ? authorities_store(files->authorities) : NULL;
}

unsigned tls_files_generation(const struct tls_files *files)
{
    return files->generation + (files->authorities ? authorities_generation(files->authorities) : 0);
}

bool tls_files_apply(const struct tls_files *files, SSL_CTX *context)
{
    return (!files->authorities ||
            SSL_CTX_set1_verify_cert_store(context, authorities_store(files->authorities)) == 1) &&
           (!files->identity.certificate || identity_apply(&files->identity, context));
}
