#include "net/system_roots.h"

#include <curl/curl.h>
#include <openssl/err.h>

#include "base/clock.h"

enum { REREAD_MS = 24 * 60 * 60 * 1000 }; /* as in libcurl */

static X509_STORE *roots;
static int64_t read_at;

static void read_roots(const char *path)
{
    X509_STORE_free(roots);
    roots = must_have(X509_STORE_new());
    read_at = clock_monotonic_ms();
    X509_STORE_set_flags(roots, X509_V_FLAG_PARTIAL_CHAIN); /* as in libcurl */
    if (X509_STORE_load_file(roots, path) != 1) {
        X509_STORE_free(roots);
        roots = NULL;
        ERR_clear_error();
    }
}

bool system_roots_apply(SSL_CTX *context)
{
    const char *path = curl_version_info(CURLVERSION_NOW)->cainfo;
    if (!path)
        return true; /* such a libcurl has found its roots in another way, or trusts nobody */
    if (!roots || clock_monotonic_ms() - read_at >= REREAD_MS)
        read_roots(path);
    return roots && SSL_CTX_set1_verify_cert_store(context, roots) == 1;
}
