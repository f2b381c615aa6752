#include "sources/views.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "jose/base64url.h"
#include "keys/certificates.h"
#include "policy/view.h"

/* The keys and the revocations, with which every view ends. They may take megabytes, so all views, and all
 * replies under way, share one copy. */
struct shared_part {
    size_t users;
    struct text text;
    unsigned char digest[SHA256_DIGEST_LENGTH];
};

struct views {
    uint64_t epoch; /* of the loop, when the rest was written */
    struct shared_part *shared;
    struct strings names;
    struct string_index index;
    struct written_view *written; /* for each name */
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

static void forget(struct views *views)
{
    for (size_t i = 0; i < views->names.count; i++) {
        memory_free(views->written[i].etag);
        evbuffer_free(views->written[i].body);
    }
    memory_free(views->written);
    strings_free(&views->names);
    string_index_free(&views->index);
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
        views->written = memory_new(trust_service_count(trust), sizeof *views->written);
    }
    if (strings_add_new(&views->names, &views->index, service->name))
        views->written[views->names.count - 1] = write_view(service, views->shared);
    return &views->written[string_index_find(&views->index, views->names.items, service->name)];
}
