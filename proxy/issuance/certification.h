/* The two ways to a certificate of our CA: a guard's and our own. Each is an audit line. */
#pragma once

#include "base/clock.h"
#include "keys/ca.h"
#include "keys/certificates.h"

#define CERTIFICATE_ISSUED "certificate issued"

/* What its audit line says of a certificate. Its owner frees `names`. */
struct certificate_record {
    struct strings names;
    struct certificate_id serial;
    struct certificate_id ca; /* the key identifier */
    struct time_text expiry;
};

#define CERTIFICATE_FIELDS(record)                                                    \
    LOG_STRING("serial", (record)->serial.text), LOG_LIST("names", &(record)->names), \
        LOG_STRING("ca", (record)->ca.text), LOG_STRING("expires_at", (record)->expiry.text)

/* Signs `key` for the record's names, fills in the rest of it, and adds the chain in PEM. The caller writes
 * the line. */
void certify(const struct ca_keys *ca, EVP_PKEY *key, struct certificate_record *record, struct text *chain);

/* The same for the secure listener, with the line. */
void certify_own(const struct ca_keys *ca, EVP_PKEY *key, const struct strings *names, struct text *chain);
