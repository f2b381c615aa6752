#include "http_client/failure.h"

#include <openssl/err.h>
#include <stdbool.h>

/* The oldest error is the most exact, unless it is from below TLS, such as a signature's bad padding. */
static int queued_reason(void)
{
    unsigned long error = ERR_peek_error();
    if (ERR_GET_LIB(error) != ERR_LIB_SSL)
        error = ERR_peek_last_error();
    return ERR_GET_LIB(error) == ERR_LIB_SSL ? ERR_GET_REASON(error) : 0;
}

static void on_event(const SSL *ssl, int where, int value)
{
    struct tls_trace *trace = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    if (!trace || trace->alert || trace->reason)
        return;
    bool fatal_alert = (where & SSL_CB_ALERT) && value >> 8 == SSL3_AL_FATAL;
    if (fatal_alert && (where & SSL_CB_READ))
        trace->alert = value & 0xff;
    else if (fatal_alert || ((where & SSL_CB_EXIT) && value <= 0))
        trace->reason = queued_reason();
    if (trace->reason == SSL_R_CERTIFICATE_VERIFY_FAILED)
        trace->verify_error = SSL_get_verify_result(ssl);
}

void tls_trace_begin(struct tls_trace *trace, SSL_CTX *context)
{
    tls_trace_end(trace);
    SSL_CTX_up_ref(context);
    trace->context = context;
    SSL_CTX_set_app_data(context, trace);
    SSL_CTX_set_info_callback(context, on_event);
}

void tls_trace_end(struct tls_trace *trace)
{
    if (trace->context)
        SSL_CTX_set_app_data(trace->context, NULL);
    SSL_CTX_free(trace->context);
    *trace = (struct tls_trace){ 0 };
}

#define FIX_FOR_OUTAGE "; check that it is up and reachable from here"

enum outcome outcome_of_status(long status)
{
    if (status == 200)
        return OUTCOME_OK;
    bool transient = status == 408 || status == 429 || (status >= 500 && status <= 599);
    return transient ? OUTCOME_TRANSIENT : OUTCOME_PERMANENT;
}

/* As opposed to a connection that was dropped, or a server in trouble. */
static bool is_tls_error(const struct tls_trace *tls)
{
    if (tls->alert)
        return tls->alert != SSL_AD_INTERNAL_ERROR;
    return tls->reason && tls->reason != SSL_R_UNEXPECTED_EOF_WHILE_READING;
}

enum outcome outcome_of_transfer(CURLcode code, const struct tls_trace *tls)
{
    switch (code) {
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_GOT_NOTHING:
    case CURLE_PARTIAL_FILE:
    case CURLE_SEND_FAIL_REWIND:
    case CURLE_OUT_OF_MEMORY: /* these two also stand for a lack of descriptors or threads */
    case CURLE_FAILED_INIT:
        return OUTCOME_TRANSIENT;
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        return is_tls_error(tls) ? OUTCOME_PERMANENT : OUTCOME_TRANSIENT;
    default:
        return OUTCOME_PERMANENT;
    }
}

const char *fix_for_transfer(CURLcode code, const struct tls_trace *tls, bool proxied)
{
    if (outcome_of_transfer(code, tls) == OUTCOME_TRANSIENT)
        return proxied ? "; check that the proxy and the host behind it are up and reachable"
                       : FIX_FOR_OUTAGE;
    if (tls->verify_error == X509_V_ERR_CERT_NOT_YET_VALID ||
        tls->verify_error == X509_V_ERR_CERT_HAS_EXPIRED)
        return "; compare this machine's clock with the certificate's dates, and with those of any CA in ";
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return "; check the host name and the certificate's dates, and name the CA that signed it in ";
    if (code == CURLE_SSL_CACERT_BADFILE)
        return "; install the system's CA certificates, check SSL_CERT_FILE and SSL_CERT_DIR, or name a CA "
               "in ";
    if (tls->reason == SSL_R_WRONG_VERSION_NUMBER || tls->reason == SSL_R_PACKET_LENGTH_TOO_LONG)
        /* Plain http would show the proxy all that is sent. */
        return proxied ? "; the proxy or the host behind it does not speak TLS: check the proxy's scheme and "
                         "both ports"
                       : "; that port does not speak TLS: use http:// or another port";
    if (tls->alert == SSL_AD_CERTIFICATE_REQUIRED || tls->alert == SSL_AD_HANDSHAKE_FAILURE)
        return "; the server may want a client certificate";
    if (tls->alert == SSL_AD_UNKNOWN_CA ||
        (tls->alert >= SSL_AD_BAD_CERTIFICATE && tls->alert <= SSL_AD_CERTIFICATE_UNKNOWN))
        return "; the server wants a client certificate that it trusts: check ours, its dates and its CA";
    if (is_tls_error(tls))
        return "; check the server's TLS settings: it must offer TLS 1.2 or later";
    if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY)
        return "; that port does not speak HTTP: check the URL";
    return "";
}

const char *fix_for_status(long status, enum outcome outcome)
{
    if (status == 407)
        return "; an HTTP proxy wants credentials: check the user and password in its URL";
    if (status == 401 || status == 403)
        return "; the server refuses us: check the URL and who may read it";
    return outcome == OUTCOME_PERMANENT ? "; check the URL's host, port and path" : FIX_FOR_OUTAGE;
}
