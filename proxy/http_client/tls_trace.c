#include "http_client/tls_trace.h"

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
