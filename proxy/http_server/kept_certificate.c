#include "http_server/kept_certificate.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <strings.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/pem.h"

enum {
    MAX_LINKS = 16,
    MIN_REFRESH_MS = 1000,
    /* Between the renewals that a changed CA brings about. It doubles, since replicas may disagree. */
    FIRST_PAUSE_MS = 500,
    LONGEST_PAUSE_MS = 5 * 60 * 1000,
};

struct chain {
    X509 *leaf;
    struct pem_contents links;
};

struct kept_certificate {
    struct loop *loop;
    struct certificate_source source;
    struct dependency *dependency; /* NULL while there is no CA, and nothing left of one */
    EVP_PKEY *key;
    struct chain chain; /* zeroed until the first */
    char *ca;
    int64_t taken_at;
    int64_t pause_ms;
};

static void chain_free(struct chain *chain)
{
    X509_free(chain->leaf);
    pem_contents_free(&chain->links);
}

/* Following the CA */

static bool is_signed_by(X509 *certificate, const char *ca)
{
    const ASN1_OCTET_STRING *id = X509_get0_authority_key_id(certificate);
    char hex[2 * EVP_MAX_MD_SIZE + 1];
    return id &&
           OPENSSL_buf2hexstr_ex(hex, sizeof hex, NULL, ASN1_STRING_get0_data(id),
                                 (size_t)ASN1_STRING_length(id), '\0') == 1 &&
           strcasecmp(hex, ca) == 0;
}

/* A link is signed by an earlier CA, which only a replica that lags still names. */
static bool leads_to(const struct chain *chain, const char *ca)
{
    for (int i = 0; i < sk_X509_num(chain->links.certificates); i++)
        if (is_signed_by(sk_X509_value(chain->links.certificates, i), ca))
            return true;
    return chain->leaf && is_signed_by(chain->leaf, ca);
}

static void renew_if_behind(struct kept_certificate *kept)
{
    if (kept->ca && !kept->dependency->machine.in_flight && !leads_to(&kept->chain, kept->ca))
        dependency_hurry(kept->dependency, kept->pause_ms);
}

/* Renewing */

static int64_t ms_until(const ASN1_TIME *time)
{
    struct tm parts;
    return (ASN1_TIME_to_tm(time, &parts) == 1 ? (int64_t)timegm(&parts) * 1000 : 0) - clock_unix_ms();
}

static bool is_for(X509 *leaf, const char *host)
{
    unsigned flags = X509_CHECK_FLAG_NO_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT;
    return X509_check_ip_asc(leaf, host, 0) == 1 || X509_check_host(leaf, host, 0, flags, NULL) == 1;
}

static bool read_chain(const struct kept_certificate *kept, const char *pem, struct chain *chain,
                       struct error *error)
{
    if (!pem_parse(pem, &chain->links, error))
        return false;
    chain->leaf = sk_X509_shift(chain->links.certificates);
    if (!chain->leaf || sk_X509_num(chain->links.certificates) > MAX_LINKS)
        return fail(error, "it must be a PEM chain of 1 to %d certificates", MAX_LINKS + 1);
    if (X509_check_private_key(chain->leaf, kept->key) != 1)
        return fail(error, "it is for another key");
    for (size_t i = 0; i < kept->source.hosts->count; i++)
        if (!is_for(chain->leaf, kept->source.hosts->items[i]))
            return fail(error, "it is not for %s", kept->source.hosts->items[i]);
    if (ms_until(X509_get0_notBefore(chain->leaf)) > 0 ||
        ms_until(X509_get0_notAfter(chain->leaf)) < MIN_REFRESH_MS)
        return fail(error, "it is not valid at this time; compare this machine's clock with the issuer's");
    return true;
}

void kept_certificate_take(struct kept_certificate *kept, const char *pem)
{
    CLEANUP(chain_free) struct chain fresh = { 0 };
    struct error error;
    bool fits = read_chain(kept, pem, &fresh, &error);
    ERR_clear_error();
    if (!fits) {
        error_set(&error, "cannot use the new certificate: %s", error.text);
        kept_certificate_fail(kept,
                              &(struct attempt_result){ .outcome = OUTCOME_FIXABLE, .error = error.text });
        return;
    }
    struct chain old = kept->chain;
    kept->chain = fresh;
    fresh = old;

    int64_t now = clock_monotonic_ms();
    bool is_soon = old.leaf && now - kept->taken_at < (int64_t)2 * LONGEST_PAUSE_MS;
    kept->pause_ms = is_soon ? MIN(2 * kept->pause_ms, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    kept->taken_at = now;
    int64_t life_ms = MAX(ms_until(X509_get0_notAfter(kept->chain.leaf)), 1);
    LOG(LOG_LEVEL_INFO, "certificate loaded", LOG_STRING("name", kept->source.hosts->items[0]),
        LOG_STRING("expires", timestamp_format((clock_unix_ms() + life_ms + 500) / 1000).text));
    dependency_finish(kept->dependency,
                      &(struct attempt_result){ .outcome = OUTCOME_OK,
                                                .refresh_ms = MAX(with_jitter(life_ms / 2), MIN_REFRESH_MS),
                                                .valid_ms = life_ms });
    renew_if_behind(kept);
}

void kept_certificate_fail(struct kept_certificate *kept, const struct attempt_result *failure)
{
    dependency_finish(kept->dependency, failure);
}

static void attempt(void *arg)
{
    struct kept_certificate *kept = arg;
    kept->source.ask(kept->source.arg, kept->key);
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)notes;
    const struct kept_certificate *kept = arg;
    text_add(found, "for ");
    strings_join(kept->source.hosts, ", ", found);
}

static void start(struct kept_certificate *kept)
{
    struct dependency_policy policy = policy_for_lease(kept->source.backoff);
    policy.permanent_is_fatal = false;
    kept->dependency = dependency_new(kept->loop, &(struct dependency_options){ .kind = kept->source.kind,
                                                                                .name = "certificate",
                                                                                .peer = kept->source.peer,
                                                                                .gates_readiness = true,
                                                                                .policy = policy,
                                                                                .attempt = attempt,
                                                                                .describe = describe,
                                                                                .arg = kept });
}

static bool is_valid(const struct kept_certificate *kept)
{
    return kept->dependency && dependency_usable(kept->dependency);
}

void kept_certificate_follow(struct kept_certificate *kept, const char *ca)
{
    if (ca && !kept->dependency)
        start(kept);
    if (!kept->dependency)
        return;
    kept->dependency->gates_readiness = ca != NULL;
    if (!same_string(ca, kept->ca)) {
        memory_free(kept->ca);
        kept->ca = string_copy(ca);
        renew_if_behind(kept);
    }
    /* A valid one stays, since other replicas may have a CA, as in a rolling upgrade. */
    if (!ca && !is_valid(kept) && !kept->dependency->machine.in_flight) {
        dependency_free(kept->dependency);
        kept->dependency = NULL;
    }
}

bool kept_certificate_present(const struct kept_certificate *kept, SSL *tls)
{
    return is_valid(kept) &&
           SSL_use_cert_and_key(tls, kept->chain.leaf, kept->key, kept->chain.links.certificates, 1) == 1;
}

struct kept_certificate *kept_certificate_new(struct loop *loop, EVP_PKEY *key,
                                              const struct certificate_source *source)
{
    struct kept_certificate *kept = memory_new(1, sizeof *kept);
    *kept = (struct kept_certificate){ .loop = loop, .source = *source, .key = key };
    if (!source->may_lack_ca)
        start(kept);
    return kept;
}

void kept_certificate_free(struct kept_certificate *kept)
{
    if (!kept)
        return;
    dependency_free(kept->dependency);
    chain_free(&kept->chain);
    EVP_PKEY_free(kept->key);
    memory_free(kept->ca);
    memory_free(kept);
}
