#include "http_client/system_roots.h"

#include <curl/curl.h>
#include <dirent.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/string_list.h"

enum { REREAD_MS = 24 * 60 * 60 * 1000 }; /* as in libcurl */
enum { REREAD_EMPTY_MS = 5000 };
enum { MAX_BUNDLE_SIZE = 4 * FILE_MAX_SIZE, MAX_TOTAL_SIZE = 8 * FILE_MAX_SIZE, MAX_ENTRIES = 4096 };
#define USUAL_FILE "/etc/ssl/certs/ca-certificates.crt"
#define USUAL_DIRECTORIES "/etc/ssl/certs:/etc/pki/tls/certs"

static X509_STORE *roots;
static int64_t reread_at;

struct reading {
    struct text digests;
    size_t entries;
    size_t bytes;
};

static bool is_spent(const struct reading *reading)
{
    return reading->entries > MAX_ENTRIES || reading->bytes > MAX_TOTAL_SIZE;
}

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
static void add_file(const char *path, struct reading *reading)
{
    reading->entries++;
    struct stat status;
    if (stat(path, &status) != 0 || status.st_size > MAX_BUNDLE_SIZE)
        return;
    reading->bytes += (size_t)status.st_size;
    OWNED_TEXT text = { 0 };
    struct error unused;
    if (is_spent(reading) || !file_read(path, (size_t)status.st_size, &text, &unused))
        return;
    char no_passphrase[] = ""; /* else an encrypted block would ask the terminal for one */
    BIO *input = must_have(BIO_new_mem_buf(text_string(&text), (int)text.length));
    for (size_t left = SIZE_MAX; BIO_ctrl_pending(input) < left;) {
        left = BIO_ctrl_pending(input);
        unsigned char *der = NULL;
        long length = 0;
        if (PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509_TRUSTED, input, NULL, no_passphrase) == 1)
            add_certificate(der, length, &reading->digests);
        OPENSSL_free(der);
    }
    BIO_free(input);
}

static void add_directory(const char *path, struct reading *reading)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; !is_spent(reading) && (entry = readdir(directory));) {
        OWNED_STRING file = string_format("%s/%s", path, entry->d_name);
        add_file(file, reading);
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
    X509_STORE_set_flags(roots, X509_V_FLAG_PARTIAL_CHAIN); /* as in libcurl */

    const char *bundle = curl_version_info(CURLVERSION_NOW)->cainfo;
    OWNED_STRING file = variable_or("SSL_CERT_FILE", bundle ? bundle : USUAL_FILE);
    OWNED_STRING list = variable_or("SSL_CERT_DIR", USUAL_DIRECTORIES);
    OWNED_STRINGS directories = { 0 };
    strings_add_split(&directories, list, ":");
    struct reading reading = { 0 };
    add_file(file, &reading);
    for (size_t i = 0; i < directories.count; i++)
        add_directory(directories.items[i], &reading);
    ERR_clear_error();
    if (is_spent(&reading))
        log_write(LOG_LEVEL_WARN,
                  "the system's CAs are read only up to 8 MiB and 4,096 files; check SSL_CERT_DIR", NULL);
    if (reading.digests.length == 0) {
        X509_STORE_free(roots);
        roots = NULL;
    }
    text_free(&reading.digests);
    reread_at = clock_monotonic_ms() + (roots ? REREAD_MS : REREAD_EMPTY_MS);
}

bool system_roots_apply(SSL_CTX *context)
{
    if (clock_monotonic_ms() >= reread_at)
        read_roots();
    return roots && SSL_CTX_set1_verify_cert_store(context, roots) == 1;
}

bool system_roots_are_replaced(void)
{
    OWNED_STRING file = variable_or("SSL_CERT_FILE", "");
    OWNED_STRING directories = variable_or("SSL_CERT_DIR", "");
    return *file || *directories;
}
