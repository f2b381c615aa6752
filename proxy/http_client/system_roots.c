#include "http_client/system_roots.h"

#include <curl/curl.h>
#include <dirent.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/string_list.h"

enum { REREAD_MS = 24 * 60 * 60 * 1000 }; /* as in libcurl */
enum { MAX_BUNDLE_SIZE = 4 * FILE_MAX_SIZE };
#define USUAL_FILE "/etc/ssl/certs/ca-certificates.crt"
#define USUAL_DIRECTORIES "/etc/ssl/certs:/etc/pki/tls/certs"

static X509_STORE *roots;
static int64_t read_at;

/* The usual places hold each certificate several times, and decoding is most of the cost. */
static void add_certificate(const unsigned char *der, long length, struct text *digests)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256(der, (size_t)length, digest);
    if (memmem(text_string(digests), digests->length, digest, sizeof digest))
        return;
    X509 *certificate = d2i_X509_AUX(NULL, &der, length);
    if (certificate && X509_STORE_add_cert(roots, certificate) == 1)
        text_add_bytes(digests, digest, sizeof digest);
    X509_free(certificate);
}

/* As in Go, a file or a block that cannot be used is skipped: others write to these places too. */
static void add_file(const char *path, struct text *digests)
{
    OWNED_TEXT text = { 0 };
    struct error unused;
    if (!file_read(path, MAX_BUNDLE_SIZE, &text, &unused))
        return;
    char no_passphrase[] = ""; /* else an encrypted block would ask the terminal for one */
    BIO *input = must_have(BIO_new_mem_buf(text_string(&text), (int)text.length));
    for (size_t left = SIZE_MAX; BIO_ctrl_pending(input) < left;) {
        left = BIO_ctrl_pending(input);
        unsigned char *der = NULL;
        long length = 0;
        if (PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509_TRUSTED, input, NULL, no_passphrase) == 1)
            add_certificate(der, length, digests);
        OPENSSL_free(der);
    }
    BIO_free(input);
}

static void add_directory(const char *path, struct text *digests)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        OWNED_STRING file = string_format("%s/%s", path, entry->d_name);
        add_file(file, digests);
    }
    closedir(directory);
}

static char *variable_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    OWNED_TEXT text = { 0 };
    text_add(&text, value ? value : "");
    text_trim(&text);
    return string_copy(text.length > 0 ? text.data : fallback);
}

static void read_roots(void)
{
    X509_STORE_free(roots);
    roots = must_have(X509_STORE_new());
    read_at = clock_monotonic_ms();
    X509_STORE_set_flags(roots, X509_V_FLAG_PARTIAL_CHAIN); /* as in libcurl */

    const char *bundle = curl_version_info(CURLVERSION_NOW)->cainfo;
    OWNED_STRING file = variable_or("SSL_CERT_FILE", bundle ? bundle : USUAL_FILE);
    OWNED_STRING list = variable_or("SSL_CERT_DIR", USUAL_DIRECTORIES);
    OWNED_STRINGS directories = { 0 };
    strings_add_split(&directories, list, ":");
    OWNED_TEXT digests = { 0 };
    add_file(file, &digests);
    for (size_t i = 0; i < directories.count; i++)
        add_directory(directories.items[i], &digests);
    ERR_clear_error();
    if (digests.length == 0) {
        X509_STORE_free(roots);
        roots = NULL;
    }
}

bool system_roots_apply(SSL_CTX *context)
{
    if (!roots || clock_monotonic_ms() - read_at >= REREAD_MS)
        read_roots();
    return roots && SSL_CTX_set1_verify_cert_store(context, roots) == 1;
}
