#include "sources/views.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "jose/base64url.h"
#include "keys/certificates.h"
#include "policy/view.h"
#include "sources/policy_set.h"

/* The keys and the revocations, with which every view ends. They may take megabytes, so all views, and all
 * replies under way, share one copy. */
struct shared_part {
    size_t users;
    struct text text;
    unsigned char digest[SHA256_DIGEST_LENGTH];
};

/* Keeping every view would double the policies' memory, and a small one is written in microseconds. So only
 * a few are kept, which spares the work for a large one that many guards ask for. */
enum { KEPT_VIEWS = 32 };

struct kept_view {
    char *name; /* NULL if there is none */
    uint64_t serial;
    struct written_view written;
};

struct views {
    uint64_t epoch; /* of the loop, when the rest was written */
    struct shared_part *shared;
    struct kept_view kept[KEPT_VIEWS];
};

struct views *views_new(void)
{
    return memory_new(1, sizeof(struct views));
}

static void release_shared(const void *data, size_t length, void *arg)
{
    (void)data;
    (void)length;
    struct shared_part *shared = arg;
    if (--shared->users > 0)
        return;
    text_free(&shared->text);
    memory_free(shared);
}

static void drop(struct kept_view *kept)
{
    if (!kept->name)
        return;
    string_release(&kept->name);
    memory_free(kept->written.etag);
    evbuffer_free(kept->written.body);
}

static void forget(struct views *views)
{
    for (size_t i = 0; i < KEPT_VIEWS; i++)
        drop(&views->kept[i]);
    if (views->shared)
        release_shared(NULL, 0, views->shared);
    *views = (struct views){ 0 };
}

void views_free(struct views *views)
{
    if (views)
        forget(views);
    memory_free(views);
}

static void hash(const struct text *text, unsigned char *digest)
{
    if (!EVP_Digest(text->data, text->length, digest, NULL, EVP_sha256(), NULL))
        abort(); /* out of memory */
}

static int kid_order(const void *a, const void *b)
{
    return strcmp(((const struct jwk *)a)->kid, ((const struct jwk *)b)->kid);
}

static struct shared_part *write_shared(const struct trust *trust, const char *own_issuer,
                                        const struct signer *signer, const struct ca *ca)
{
    const struct jwks *keys = &signer->keys;
    /* A mere change of the keys' order starts no epoch, so it must change no view. */
    struct jwks sorted = { memory_new(keys->count, sizeof *keys->keys), keys->count };
    memcpy(sorted.keys, keys->keys, keys->count * sizeof *keys->keys);
    qsort(sorted.keys, sorted.count, sizeof *sorted.keys, kid_order);
    struct shared_part *shared = memory_new(1, sizeof *shared);
    shared->users = 1;
    view_write_shared(trust->policy, own_issuer, &sorted, signer->keys_since,
                      ca ? certificate_key_id(ca_current(ca)->certificate).text : NULL, &shared->text);
    hash(&shared->text, shared->digest);
    memory_free(sorted.keys);
    return shared;
}

static struct written_view write_view(const struct service_policy *service, struct shared_part *shared)
{
    OWNED_TEXT own = { 0 };
    view_write_own(service, &own);
    struct evbuffer *body = must_have(evbuffer_new());
    shared->users++;
    if (evbuffer_add(body, own.data, own.length) != 0 ||
        evbuffer_add_reference(body, shared->text.data, shared->text.length, release_shared, shared) != 0)
        abort(); /* out of memory */

    unsigned char digest[SHA256_DIGEST_LENGTH];
    text_add_bytes(&own, shared->digest, sizeof shared->digest);
    hash(&own, digest);
    OWNED_TEXT tag = { 0 };
    base64url_encode(digest, sizeof digest, &tag);
    return (struct written_view){ string_format("\"%s\"", tag.data), body };
}

const struct written_view *views_get(struct views *views, const struct trust *trust,
                                     const struct service_policy *service, const char *own_issuer,
                                     const struct signer *signer, const struct ca *ca)
{
    uint64_t epoch = trust->issuer_options.loop->epoch;
    if (!views->shared || views->epoch != epoch) {
        forget(views);
        views->epoch = epoch;
        views->shared = write_shared(trust, own_issuer, signer, ca);
    }
    struct kept_view *kept = &views->kept[quick_digest(service->name) % KEPT_VIEWS];
    if (!same_string(kept->name, service->name) || kept->serial != service->serial) {
        drop(kept);
        *kept = (struct kept_view){ string_copy(service->name), service->serial,
                                    write_view(service, views->shared) };
    }
    return &kept->written;
}
