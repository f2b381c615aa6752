#include "issuance/certification.h"

#include "base/log.h"

void certify(const struct ca_keys *ca, EVP_PKEY *key, struct certificate_record *record, struct text *chain)
{
    X509 *leaf = certificate_make_leaf((struct certificate_authority){ ca->certificate, ca->key }, key,
                                       &record->names, clock_unix_seconds());
    record->serial = certificate_serial(leaf);
    record->ca = certificate_key_id(ca->certificate);
    record->expiry = timestamp_format(certificate_not_after(leaf));
    certificate_write_chain(leaf, ca->links, chain);
    X509_free(leaf);
}

/* The line is not waited for: the key is ours, and a slow log must not keep guards from their views. */
void certify_own(const struct ca_keys *ca, EVP_PKEY *key, const struct strings *names, struct text *chain)
{
    struct certificate_record record = { .names = *names };
    certify(ca, key, &record, chain);
    LOG(LOG_LEVEL_INFO, CERTIFICATE_ISSUED, LOG_STRING("decision", "issued"), LOG_STRING("route", "listener"),
        CERTIFICATE_FIELDS(&record));
}
