/* Which failures are worth waiting out, and which are errors. */
#pragma once

#include <curl/curl.h>
#include <openssl/ssl.h>

#include "base/error.h"
#include "probes/dependency_machine.h"

/* Why a client's TLS connection failed, in OpenSSL's codes. libcurl passes on only their text, and gives one
 * code of its own to both a dropped connection and a refused one. */

/* It starts zeroed. Each code is 0 if there was none. */
struct tls_trace {
    SSL_CTX *context;
    int alert;         /* SSL_AD_: the fatal one that the peer sent */
    int reason;        /* SSL_R_ */
    long verify_error; /* X509_V_ERR_ */
};

/* Follows the connection that is made from `context`, in place of any earlier one. */
void tls_trace_begin(struct tls_trace *trace, SSL_CTX *context);
void tls_trace_end(struct tls_trace *trace); /* the connection may live on */

enum outcome outcome_of_status(long status);

/* For a transfer that ended in `code`, not CURLE_OK. */
enum outcome outcome_of_transfer(CURLcode code, const struct tls_trace *tls);

/* What an operator can do about it, starting with "; ", or "". For a CA error it ends where the
 * name of the CA setting belongs. */
const char *fix_for_transfer(CURLcode code, const struct tls_trace *tls, bool proxied);
const char *fix_for_status(long status, enum outcome outcome);
