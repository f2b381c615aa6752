#include "loop/ca_pool.h"

#include <openssl/sha.h>
#include <search.h>
#include <sys/queue.h>

#include "base/file.h"
#include "base/pem.h"

enum { ALLOCATION_COST = 48 }; /* malloc's header, and a node of the tree */

struct certificate {
    size_t users;
    unsigned long subject; /* its hash */
    long length;
    unsigned char der[];
};

struct ca_list {
    struct ca_pool *pool;
    struct certificate **items;
    size_t count;
    size_t size;                                /* of the certificates, shared or not */
    size_t size_before;                         /* that of the list it replaces, which it may always have */
    unsigned char digest[SHA256_DIGEST_LENGTH]; /* of the text that they came from */
};

struct ca_file {
    char *path;
    size_t users;
    struct watch *watch;
    struct ca_list list;
    unsigned generation;
    LIST_ENTRY(ca_file) link;
};

struct ca_pool {
    struct watcher *watcher;
    struct quota *quota;
    void *certificates; /* a tsearch() tree */
    LIST_HEAD(, ca_file) files;
};

static int by_contents(const void *first, const void *second)
{
    const struct certificate *a = first;
    const struct certificate *b = second;
    return a->length != b->length ? (a->length < b->length ? -1 : 1)
                                  : memcmp(a->der, b->der, (size_t)a->length);
}

static size_t cost_of(const struct certificate *certificate)
{
    return ALLOCATION_COST + sizeof *certificate + (size_t)certificate->length;
}

static X509 *decode(const struct certificate *certificate)
{
    const unsigned char *der = certificate->der;
    return d2i_X509_AUX(NULL, &der, certificate->length);
}

/* Equal for the names that OpenSSL takes as equal. */
static unsigned long hash_of(const X509_NAME *name)
{
    return X509_NAME_hash_ex(name, NULL, NULL, NULL);
}

static void list_free(struct ca_list *list)
{
    struct ca_pool *pool = list->pool;
    for (size_t i = 0; i < list->count; i++) {
        struct certificate *certificate = list->items[i];
        pool->quota->used -= sizeof(struct certificate *);
        if (--certificate->users > 0)
            continue;
        tdelete(certificate, &pool->certificates, by_contents);
        pool->quota->used -= cost_of(certificate);
        memory_free(certificate);
    }
    memory_free(list->items);
}

static bool list_add(struct ca_list *list, struct certificate *certificate, struct error *error)
{
    struct quota *quota = list->pool->quota;
    list->items = memory_grow(list->items, list->count, sizeof(struct certificate *));
    list->items[list->count++] = certificate;
    list->size += cost_of(certificate);
    quota->used += sizeof(struct certificate *) + (certificate->users++ == 0 ? cost_of(certificate) : 0);
    return list->size <= list->size_before || quota_allows(quota, list->size) ||
           fail(error,
                "the issuers' CA files and key sets together are over the limit of %zu MiB; list only the "
                "CAs that each issuer needs",
                quota->limit >> 20);
}

static bool take_certificate(const unsigned char *der, long length, void *arg, struct error *error)
{
    struct ca_list *list = arg;
    struct certificate *certificate = memory_new(1, sizeof *certificate + (size_t)length);
    certificate->length = length;
    memcpy(certificate->der, der, (size_t)length);
    struct certificate **known = tfind(certificate, &list->pool->certificates, by_contents);
    X509 *decoded = known ? NULL : decode(certificate);
    if (!decoded) {
        memory_free(certificate);
        return known ? list_add(list, *known, error) : fail(error, "a certificate is damaged");
    }
    certificate->subject = hash_of(X509_get_subject_name(decoded));
    X509_free(decoded);
    must_have(tsearch(certificate, &list->pool->certificates, by_contents));
    return list_add(list, certificate, error);
}

static bool list_read(struct ca_list *list, const struct text *text, struct error *error)
{
    must_have(SHA256((const unsigned char *)text_string(text), text->length, list->digest));
    const struct ca_file *twin;
    LIST_FOREACH(twin, &list->pool->files, link) {
        if (twin->list.count > 0 && memcmp(twin->list.digest, list->digest, sizeof list->digest) == 0)
            break;
    }
    if (!twin)
        return pem_each_certificate(text_string(text), take_certificate, list, error);
    for (size_t i = 0; i < twin->list.count; i++)
        if (!list_add(list, twin->list.items[i], error))
            return false;
    return true;
}

static bool load(void *arg, struct error *error)
{
    struct ca_file *file = arg;
    OWNED_TEXT text = { 0 };
    if (!file_read(file->path, FILE_MAX_SIZE, &text, error))
        return false;
    CLEANUP(list_free) struct ca_list list = { .pool = file->list.pool, .size_before = file->list.size };
    if (!list_read(&list, &text, error))
        return fail(error, "%s: %s", file->path, error->text);
    if (list.count == 0)
        return fail(error, "%s holds no certificate", file->path);
    struct ca_list old = file->list;
    file->list = list;
    list = old;
    file->generation++;
    return true;
}

static struct ca_file *find_file(const struct ca_pool *pool, const char *path)
{
    struct ca_file *file = LIST_FIRST(&pool->files);
    while (file && !same_string(file->path, path))
        file = LIST_NEXT(file, link);
    return file;
}

bool ca_file_is_open(const struct ca_pool *pool, const char *path)
{
    return find_file(pool, path) != NULL;
}

struct ca_file *ca_file_open(struct ca_pool *pool, const char *path, struct error *error)
{
    struct ca_file *file = find_file(pool, path);
    if (file) {
        file->users++;
        return file;
    }
    file = memory_new(1, sizeof *file);
    *file = (struct ca_file){ .path = string_copy(path), .users = 1, .list.pool = pool };
    file->watch = watch_new(pool->watcher, path, load, file);
    LIST_INSERT_HEAD(&pool->files, file, link);
    if (load(file, error))
        return file;
    ca_file_close(file);
    return NULL;
}

void ca_file_close(struct ca_file *file)
{
    if (!file || --file->users > 0)
        return;
    LIST_REMOVE(file, link);
    watch_free(file->watch);
    list_free(&file->list);
    memory_free(file->path);
    memory_free(file);
}

unsigned ca_file_generation(const struct ca_file *file)
{
    return file->generation;
}

/* A chain ends at its first trusted certificate: one that the peer showed, or the issuer of one. */
static STACK_OF(X509) * candidates_for(const struct ca_list *list, STACK_OF(X509) * shown)
{
    size_t name_count = shown ? 2 * (size_t)sk_X509_num(shown) : 0;
    unsigned long *names = memory_new(name_count, sizeof *names);
    for (size_t i = 0; i < name_count; i++) {
        const X509 *each = sk_X509_value(shown, (int)(i / 2));
        names[i] = hash_of(i % 2 ? X509_get_issuer_name(each) : X509_get_subject_name(each));
    }
    STACK_OF(X509) *candidates = must_have(sk_X509_new_null());
    for (size_t i = 0; i < list->count; i++) {
        size_t name = 0;
        while (name < name_count && names[name] != list->items[i]->subject)
            name++;
        if (name < name_count)
            sk_X509_push(candidates, must_have(decode(list->items[i])));
    }
    memory_free(names);
    return candidates;
}

/* OpenSSL still makes every check. All that we choose is which of the trusted certificates it sees. */
static int verify_peer(X509_STORE_CTX *check, void *arg)
{
    const struct ca_file *file = arg;
    STACK_OF(X509) *trusted = candidates_for(&file->list, X509_STORE_CTX_get0_untrusted(check));
    X509_STORE_CTX_set0_trusted_stack(check, trusted);
    X509_STORE_CTX_set_flags(check, X509_V_FLAG_PARTIAL_CHAIN); /* an intermediate CA will do */
    int verified = X509_verify_cert(check) == 1;
    X509_STORE_CTX_set0_trusted_stack(check, NULL);
    sk_X509_pop_free(trusted, X509_free);
    return verified;
}

void ca_file_apply(struct ca_file *file, SSL_CTX *context)
{
    SSL_CTX_set_cert_verify_callback(context, verify_peer, file);
}

struct ca_pool *ca_pool_new(struct watcher *watcher, struct quota *quota)
{
    struct ca_pool *pool = memory_new(1, sizeof *pool);
    *pool = (struct ca_pool){ .watcher = watcher, .quota = quota };
    return pool;
}

void ca_pool_free(struct ca_pool *pool)
{
    memory_free(pool);
}
