#include "loop/authorities.h"

#include <curl/curl.h>
#include <dirent.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/pem.h"

enum { REREAD_MS = 24 * 60 * 60 * 1000 }; /* as in libcurl */
enum { REREAD_EMPTY_MS = 5000 };
enum { MAX_BUNDLE_SIZE = 4 * FILE_MAX_SIZE, MAX_TOTAL_SIZE = 8 * FILE_MAX_SIZE, MAX_ENTRIES = 4096 };
#define USUAL_FILE "/etc/ssl/certs/ca-certificates.crt"
#define USUAL_DIRECTORIES "/etc/ssl/certs:/etc/pki/tls/certs"

struct authorities {
    enum ca_source kind;
    char *source;
    unsigned users;
    struct watch *watch;
    X509_STORE *store;
    unsigned char digest[SHA256_DIGEST_LENGTH]; /* of a file's text */
    unsigned generation;
    LIST_ENTRY(authorities) link;
};

static LIST_HEAD(, authorities) opened;

struct reading {
    bool lenient;      /* as in Go, what cannot be used is skipped: others write to the system's places too */
    X509_STORE *store; /* NULL until it has a certificate */
    struct text digests;
    size_t entries;
    size_t bytes;
    struct error error;
};

static void reading_free(struct reading *reading)
{
    X509_STORE_free(reading->store);
    text_free(&reading->digests);
}

static bool is_spent(const struct reading *reading)
{
    return reading->entries > MAX_ENTRIES || reading->bytes > MAX_TOTAL_SIZE;
}

/* A directory may hold each certificate several times, and decoding is most of the cost. */
static bool add_certificate(const unsigned char *der, long length, void *arg, struct error *error)
{
    struct reading *reading = arg;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256(der, (size_t)length, digest);
    if (memmem(text_string(&reading->digests), reading->digests.length, digest, sizeof digest))
        return true;
    X509 *certificate = d2i_X509_AUX(NULL, &der, length);
    if (!certificate)
        return fail(error, "a certificate is damaged");
    if (!reading->store) {
        reading->store = must_have(X509_STORE_new());
        X509_STORE_set_flags(reading->store, X509_V_FLAG_PARTIAL_CHAIN); /* an intermediate CA will do */
    }
    X509_STORE_add_cert(reading->store, certificate);
    X509_free(certificate);
    text_add_bytes(&reading->digests, digest, sizeof digest);
    return true;
}

static void add_sound_blocks(struct reading *reading, const struct text *text)
{
    char no_passphrase[] = ""; /* else an encrypted block would ask the terminal for one */
    BIO *input = must_have(BIO_new_mem_buf(text_string(text), (int)text->length));
    for (size_t left = SIZE_MAX; BIO_ctrl_pending(input) < left;) {
        left = BIO_ctrl_pending(input);
        unsigned char *der = NULL;
        long length = 0;
        if (PEM_bytes_read_bio(&der, &length, NULL, PEM_STRING_X509_TRUSTED, input, NULL, no_passphrase) == 1)
            add_certificate(der, length, reading, &reading->error);
        OPENSSL_free(der);
    }
    BIO_free(input);
    ERR_clear_error();
}

static bool add_text(struct reading *reading, const char *path, const struct text *text)
{
    return pem_each_certificate(text_string(text), add_certificate, reading, &reading->error) ||
           fail(&reading->error, "%s: %s", path, reading->error.text);
}

static bool add_file(struct reading *reading, const char *path)
{
    OWNED_TEXT text = { 0 };
    struct error *error = &reading->error;
    if (!reading->lenient)
        return file_read(path, FILE_MAX_SIZE, &text, error) && add_text(reading, path, &text);
    struct stat status;
    bool fits = stat(path, &status) == 0 && status.st_size <= MAX_BUNDLE_SIZE;
    reading->entries++;
    reading->bytes += fits ? (size_t)status.st_size : 0;
    if (fits && !is_spent(reading) && file_read(path, (size_t)status.st_size, &text, error))
        add_sound_blocks(reading, &text);
    return true;
}

static bool add_directory(struct reading *reading, const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return fail(&reading->error, "found no files in %s", path);
    bool ok = true;
    for (const struct dirent *entry; ok && !is_spent(reading) && (entry = readdir(directory));) {
        OWNED_STRING file = string_format("%s/%s", path, entry->d_name);
        struct stat status;
        bool aside = entry->d_name[0] == '.' || (stat(file, &status) == 0 && S_ISDIR(status.st_mode));
        ok = (aside && !reading->lenient) || add_file(reading, file);
    }
    closedir(directory);
    return ok;
}

/* Copies of one bundle share their certificates, as parsing those takes long and much memory. */
static bool read_file(struct reading *reading, const char *path, unsigned char digest[SHA256_DIGEST_LENGTH])
{
    OWNED_TEXT text = { 0 };
    if (!file_read(path, FILE_MAX_SIZE, &text, &reading->error))
        return false;
    SHA256((const unsigned char *)text_string(&text), text.length, digest);
    const struct authorities *other;
    LIST_FOREACH(other, &opened, link) {
        if (other->store && memcmp(other->digest, digest, sizeof other->digest) == 0) {
            reading->store = other->store;
            return X509_STORE_up_ref(reading->store) == 1;
        }
    }
    return add_text(reading, path, &text);
}

static bool load(void *arg, struct error *error)
{
    struct authorities *self = arg;
    CLEANUP(reading_free) struct reading reading = { 0 };
    unsigned char digest[SHA256_DIGEST_LENGTH] = { 0 };
    if (!(self->kind == CA_FILE ? read_file(&reading, self->source, digest)
          : self->kind == CA_DIRECTORY
              ? add_directory(&reading, self->source)
              : pem_each_certificate(self->source, add_certificate, &reading, &reading.error)))
        return fail(error, "%s", reading.error.text);
    if (!reading.store)
        return fail(error, "%s holds no certificate", self->kind == CA_TEXT ? "the CA text" : self->source);
    X509_STORE *old = self->store;
    self->store = reading.store;
    reading.store = old;
    memcpy(self->digest, digest, sizeof digest);
    self->generation++;
    return true;
}

struct authorities *authorities_open(struct watcher *watcher, enum ca_source kind, const char *source,
                                     struct error *error)
{
    struct authorities *self;
    LIST_FOREACH(self, &opened, link) {
        if (self->kind == kind && same_string(self->source, source)) {
            self->users++;
            return self;
        }
    }
    self = memory_new(1, sizeof *self);
    *self = (struct authorities){ .kind = kind, .source = string_copy(source), .users = 1 };
    self->watch = kind == CA_TEXT ? NULL : watch_new(watcher, source, load, self);
    LIST_INSERT_HEAD(&opened, self, link);
    if (load(self, error))
        return self;
    authorities_close(self);
    return NULL;
}

void authorities_close(struct authorities *authorities)
{
    if (!authorities || --authorities->users > 0)
        return;
    LIST_REMOVE(authorities, link);
    watch_free(authorities->watch);
    X509_STORE_free(authorities->store);
    memory_free(authorities->source);
    memory_free(authorities);
}

X509_STORE *authorities_store(const struct authorities *authorities)
{
    return authorities->store;
}

unsigned authorities_generation(const struct authorities *authorities)
{
    return authorities->generation;
}

static char *variable_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    OWNED_TEXT text = { 0 };
    text_add(&text, value ? value : "");
    text_trim(&text);
    return string_copy(text.length > 0 ? text.data : fallback);
}

X509_STORE *system_roots(void)
{
    static struct reading roots;
    static int64_t reread_at;
    if (clock_monotonic_ms() < reread_at)
        return roots.store;
    const char *bundle = curl_version_info(CURLVERSION_NOW)->cainfo;
    OWNED_STRING file = variable_or("SSL_CERT_FILE", bundle ? bundle : USUAL_FILE);
    OWNED_STRING list = variable_or("SSL_CERT_DIR", USUAL_DIRECTORIES);
    OWNED_STRINGS directories = { 0 };
    strings_add_split(&directories, list, ":");
    reading_free(&roots);
    roots = (struct reading){ .lenient = true };
    add_file(&roots, file);
    for (size_t i = 0; i < directories.count; i++)
        add_directory(&roots, directories.items[i]);
    text_free(&roots.digests);
    if (is_spent(&roots))
        log_write(LOG_LEVEL_WARN,
                  "the system's CAs are read only up to 8 MiB and 4,096 files; check SSL_CERT_DIR", NULL);
    reread_at = clock_monotonic_ms() + (roots.store ? REREAD_MS : REREAD_EMPTY_MS);
    return roots.store;
}

bool system_roots_are_replaced(void)
{
    OWNED_STRING file = variable_or("SSL_CERT_FILE", "");
    OWNED_STRING directories = variable_or("SSL_CERT_DIR", "");
    return *file || *directories;
}
