#include "loop/tls_files.h"

#include <glob.h>
#include <openssl/err.h>

#include "base/pem.h"

struct tls_material {
    X509_STORE *authorities;
    X509 *certificate;
    struct pem_contents chain; /* the certificates after the first */
    struct pem_contents key;
};

struct tls_files {
    char *ca_file, *ca_pem, *ca_directory, *certificate_file, *key_file;
    struct ca_file *pooled; /* instead of ca_file */
    struct tls_material material;
    unsigned generation;
    struct watch *watches[4];
};

static void material_free(struct tls_material *material)
{
    X509_STORE_free(material->authorities);
    X509_free(material->certificate);
    pem_contents_free(&material->chain);
    pem_contents_free(&material->key);
}

static bool read_directory(const char *directory, struct pem_contents *contents, struct error *error)
{
    OWNED_STRING pattern = string_format("%s/*", directory);
    glob_t found = { 0 };
    bool ok = glob(pattern, GLOB_MARK, NULL, &found) == 0 || fail(error, "found no files in %s", directory);
    for (size_t i = 0; ok && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        ok = path[strlen(path) - 1] == '/' || pem_read_file(path, contents, error);
    }
    globfree(&found);
    return ok;
}

static bool load_authorities(const struct tls_files *files, struct tls_material *out, struct error *error)
{
    OWNED_PEM contents = { 0 };
    const char *source = files->ca_file  ? files->ca_file
                         : files->ca_pem ? "the CA text"
                                         : files->ca_directory;
    if (files->pooled)
        out->authorities = must_have(X509_STORE_new());
    if (files->pooled || !source)
        return true;
    if (!(files->ca_file  ? pem_read_file(files->ca_file, &contents, error)
          : files->ca_pem ? pem_parse(files->ca_pem, &contents, error)
                          : read_directory(files->ca_directory, &contents, error)))
        return false;
    if (!contents.certificates)
        return fail(error, "%s holds no certificate", source);
    out->authorities = must_have(X509_STORE_new());
    X509_STORE_set_flags(out->authorities, X509_V_FLAG_PARTIAL_CHAIN); /* an intermediate CA will do */
    for (int i = 0; i < sk_X509_num(contents.certificates); i++)
        X509_STORE_add_cert(out->authorities, sk_X509_value(contents.certificates, i));
    return true;
}

static bool material_apply(const struct tls_material *material, SSL_CTX *context)
{
    return (!material->authorities || SSL_CTX_set1_verify_cert_store(context, material->authorities) == 1) &&
           (!material->certificate ||
            SSL_CTX_use_cert_and_key(context, material->certificate, material->key.keys[0],
                                     material->chain.certificates, 1) == 1);
}

static bool load_identity(const struct tls_files *files, struct tls_material *out, struct error *error)
{
    if (!files->certificate_file)
        return true;
    if (!pem_read_file(files->certificate_file, &out->chain, error) ||
        !pem_read_file(files->key_file, &out->key, error))
        return false;
    if (!out->chain.certificates)
        return fail(error, "%s holds no certificate", files->certificate_file);
    if (out->key.key_count != 1 || !out->key.is_private[0])
        return fail(error, "%s must hold one private key", files->key_file);
    out->certificate = sk_X509_shift(out->chain.certificates);

    SSL_CTX *trial = must_have(SSL_CTX_new(TLS_method()));
    bool ok = material_apply(out, trial) ||
              fail(error, "the certificate %s cannot be used with the key %s: %s", files->certificate_file,
                   files->key_file, ERR_reason_error_string(ERR_peek_last_error()));
    SSL_CTX_free(trial);
    ERR_clear_error();
    return ok;
}

static bool load(void *arg, struct error *error)
{
    struct tls_files *files = arg;
    struct tls_material fresh = { 0 };
    if (!load_authorities(files, &fresh, error) || !load_identity(files, &fresh, error)) {
        material_free(&fresh);
        return false;
    }
    material_free(&files->material);
    files->material = fresh;
    files->generation++;
    return true;
}

struct tls_files *tls_files_new(struct watcher *watcher, const struct tls_paths *paths, struct error *error)
{
    struct ca_file *pooled = NULL;
    if (paths->ca_pool && paths->ca_file && !(pooled = ca_file_open(paths->ca_pool, paths->ca_file, error)))
        return NULL;
    struct tls_files *files = memory_new(1, sizeof *files);
    files->pooled = pooled;
    files->ca_file = pooled ? NULL : string_copy(paths->ca_file);
    files->ca_pem = string_copy(paths->ca_pem);
    files->ca_directory = string_copy(paths->ca_directory);
    files->certificate_file = string_copy(paths->certificate_file);
    files->key_file = string_copy(paths->key_file);
    const char *watched[] = { files->ca_file, paths->ca_directory, paths->certificate_file, paths->key_file };
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        files->watches[i] = watched[i] ? watch_new(watcher, watched[i], load, files) : NULL;
    if (load(files, error))
        return files;
    tls_files_free(files);
    return NULL;
}

void tls_files_free(struct tls_files *files)
{
    if (!files)
        return;
    for (size_t i = 0; i < COUNT_OF(files->watches); i++)
        watch_free(files->watches[i]);
    material_free(&files->material);
    ca_file_close(files->pooled);
    memory_free(files->ca_file);
    memory_free(files->ca_pem);
    memory_free(files->ca_directory);
    memory_free(files->certificate_file);
    memory_free(files->key_file);
    memory_free(files);
}

X509_STORE *tls_files_authorities(const struct tls_files *files)
{
    return files->material.authorities;
}

unsigned tls_files_generation(const struct tls_files *files)
{
    return files->generation + (files->pooled ? ca_file_generation(files->pooled) : 0);
}

bool tls_files_apply(const struct tls_files *files, SSL_CTX *context)
{
    if (files->pooled)
        ca_file_apply(files->pooled, context);
    return material_apply(&files->material, context);
}
