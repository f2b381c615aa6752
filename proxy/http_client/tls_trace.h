/* Why a client's TLS connection failed, in OpenSSL's codes. libcurl passes on only their text, and gives one
 * code of its own to both a dropped connection and a refused one. */
#pragma once

#include <openssl/ssl.h>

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
