#include "traffic/listener_certificate.h"

#include "issuance/certification.h"

struct listener_certificate {
    struct ca *ca;
    const struct strings *hosts;
    struct kept_certificate *kept;
    struct subscriber subscriber;
    EVP_PKEY *asked_for; /* borrowed, until the attempt has ended */
};

static void sign(struct listener_certificate *own, const struct ca_keys *ca, EVP_PKEY *key)
{
    OWNED_TEXT chain = { 0 };
    certify_own(ca, key, own->hosts, &chain);
    kept_certificate_take(own->kept, text_string(&chain));
}

/* An attempt lasts until the CA's first read has ended. */
static void on_change(void *arg)
{
    struct listener_certificate *own = arg;
    const struct ca_keys *ca = ca_current(own->ca);
    const struct dependency *store = ca_dependency(own->ca);
    if (ca)
        kept_certificate_follow(own->kept, certificate_key_id(ca->certificate).text);
    EVP_PKEY *key = own->asked_for;
    if (!key || (!ca && !store->machine.failing))
        return;
    own->asked_for = NULL;
    if (ca)
        sign(own, ca, key);
    else
        kept_certificate_fail(own->kept, &(struct attempt_result){ .outcome = OUTCOME_TRANSIENT,
                                                                   .error = "there is no CA to sign it" });
}

static void ask(void *arg, EVP_PKEY *key)
{
    struct listener_certificate *own = arg;
    own->asked_for = key;
    on_change(own);
}

struct listener_certificate *listener_certificate_new(struct loop *loop, struct ca *ca,
                                                      const struct strings *hosts, struct backoff backoff)
{
    struct listener_certificate *own = memory_new(1, sizeof *own);
    *own = (struct listener_certificate){ .ca = ca,
                                          .hosts = hosts,
                                          .subscriber = { .on_change = on_change, .arg = own } };
    struct certificate_source source = {
        .kind = KIND_CA, .hosts = hosts, .backoff = backoff, .ask = ask, .arg = own
    };
    own->kept = kept_certificate_new(loop, certificate_key_new(), &source);
    loop_subscribe(loop, &own->subscriber);
    return own;
}

void listener_certificate_free(struct listener_certificate *own)
{
    if (!own)
        return;
    loop_unsubscribe(&own->subscriber);
    kept_certificate_free(own->kept);
    memory_free(own);
}

const struct kept_certificate *listener_certificate_kept(const struct listener_certificate *own)
{
    return own->kept;
}
