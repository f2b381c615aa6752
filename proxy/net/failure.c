#include "net/failure.h"

#include <string.h>

enum outcome outcome_of_status(long status)
{
    if (status == 200)
        return OUTCOME_OK;
    bool transient = status == 408 || status == 429 || (status >= 500 && status <= 599);
    return transient ? OUTCOME_TRANSIENT : OUTCOME_PERMANENT;
}

/* Neither curl's code nor errno tells a dropped connection from a TLS error; only OpenSSL's text does. */
static bool is_tls_error(const char *detail)
{
    return strstr(detail, "SSL routines") && !strstr(detail, "alert internal error") &&
           !strstr(detail, "unexpected eof");
}

enum outcome outcome_of_transfer(CURLcode code, const char *detail, long proxy_status)
{
    if (proxy_status >= 300)
        return outcome_of_status(proxy_status);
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
        return is_tls_error(detail) ? OUTCOME_PERMANENT : OUTCOME_TRANSIENT;
    default:
        return OUTCOME_PERMANENT;
    }
}

const char *cure_for_transfer(CURLcode code, const char *detail)
{
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return "; check the host name and the certificate's dates, and name the CA that signed it in ";
    if (code == CURLE_SSL_CACERT_BADFILE)
        return "; install the system's CA certificates, or name a CA in ";
    if (strstr(detail, "wrong version number"))
        return "; that port does not speak TLS: use http:// or another port";
    if (strstr(detail, "certificate required") || strstr(detail, "handshake failure"))
        return "; the server may want a client certificate";
    if (is_tls_error(detail))
        return "; check the server's TLS settings: it must offer TLS 1.2 or later";
    if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY)
        return "; that port does not speak HTTP: check the URL";
    return "";
}

const char *cure_for_status(long status)
{
    if (status == 401 || status == 403)
        return "; the server refuses us: check the URL and who may read it";
    return outcome_of_status(status) == OUTCOME_PERMANENT ? "; check the URL's host, port and path" : "";
}
