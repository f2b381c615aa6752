#include "http_client/fetcher.h"

#include "base/clock.h"

enum { DNS_CACHE_S = 5, DOUBT_PAUSE_MS = 5000 };

CURLcode fetcher_apply_tls(const struct fetcher *fetcher, SSL_CTX *context)
{
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS); /* which an idle connection does not need */
    if (!fetcher->skip_verify && !tls_files_authorities(fetcher->tls)) {
        X509_STORE *roots = system_roots();
        if (!roots || SSL_CTX_set1_verify_cert_store(context, roots) != 1)
            return CURLE_SSL_CACERT_BADFILE;
    }
    return tls_files_apply(fetcher->tls, context) ? CURLE_OK : CURLE_SSL_CERTPROBLEM;
}

static void set_tls_options(struct fetcher *fetcher, CURL *handle)
{
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL); /* whom to trust is for fetcher_apply_tls() alone */
    curl_easy_setopt(handle, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(handle, CURLOPT_SSL_SESSIONID_CACHE, 0L); /* resuming would skip a changed CA */
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, fetcher->skip_verify ? 0L : 1L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, fetcher->skip_verify ? 0L : 2L);
}

static CURL *new_handle(struct fetcher *fetcher)
{
    CURL *handle = must_have(curl_easy_init());
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "token-issuer-proxy/" VERSION);
    curl_easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, fetcher->unix_socket);
    curl_easy_setopt(handle, CURLOPT_NOPROXY, ""); /* else libcurl reads no_proxy, by rules of its own */
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    /* libcurl still looks up a host behind a SOCKS proxy. Without this, giving up on that blocks the loop. */
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(handle, CURLOPT_DNS_CACHE_TIMEOUT, (long)DNS_CACHE_S);
    /* libcurl cannot tell the connections of the shared pool apart by the CAs that verified them. */
    curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, (long)!fetcher->pool->keeps_connections);
    curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, (long)!fetcher->pool->keeps_connections);
    /* IPv6 and IPv4 start together. The timer of a head start outlives the connecting, and when it fires
     * libcurl does that transfer's work out of turn: for hundreds at once, if they began together. */
    curl_easy_setopt(handle, CURLOPT_HAPPY_EYEBALLS_TIMEOUT_MS, 0L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 2048L); /* both are allocated and wiped for each transfer */
    curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, 16384L);
    set_tls_options(fetcher, handle);
    return handle;
}

CURL *fetcher_take_handle(struct fetcher *fetcher)
{
    if (fetcher->tls_generation != tls_files_generation(fetcher->tls))
        fetcher_drop_connections(fetcher);
    return fetcher->idle_count > 0 ? fetcher->idle[--fetcher->idle_count] : new_handle(fetcher);
}

void fetcher_return_handle(struct fetcher *fetcher, CURL *handle, bool reusable)
{
    if (!reusable || fetcher->idle_count == MAX_IDLE_HANDLES) {
        curl_easy_cleanup(handle);
        return;
    }
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, NULL); /* what these point to ends with the fetch */
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, NULL);
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, NULL);
    curl_easy_setopt(handle, CURLOPT_RESOLVE, NULL);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
    fetcher->idle[fetcher->idle_count++] = handle;
}

struct fetcher *fetcher_new(struct loop *loop, const struct fetcher_options *options, struct error *error)
{
    struct tls_files *tls = tls_files_new(loop->watcher, &options->tls, error);
    if (!tls)
        return NULL;
    struct fetcher *fetcher = memory_new(1, sizeof *fetcher);
    *fetcher = (struct fetcher){
        .pool = pool_open(loop, options->keeps_connections),
        .tls = tls,
        .tls_generation = tls_files_generation(tls),
        .server_name = string_copy(options->server_name),
        .unix_socket = string_copy(options->unix_socket),
        .skip_verify = options->skip_verify,
        .ca_setting = options->ca_setting ? options->ca_setting : "ca_file",
    };
    if (!options->unix_socket)
        http_proxies_read(&fetcher->proxies, options->proxy_setting, options->proxy);
    return fetcher;
}

void fetcher_free(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    while (fetcher->idle_count > 0)
        curl_easy_cleanup(fetcher->idle[--fetcher->idle_count]);
    pool_close(fetcher->pool);
    tls_files_free(fetcher->tls);
    http_proxies_free(&fetcher->proxies);
    memory_free(fetcher->server_name);
    memory_free(fetcher->unix_socket);
    memory_free(fetcher);
}

void fetcher_drop_connections(struct fetcher *fetcher)
{
    pool_drop_connections(fetcher->pool);
    fetcher->next_doubt = clock_monotonic_ms() + DOUBT_PAUSE_MS;
    fetcher->tls_generation = tls_files_generation(fetcher->tls);
}

void fetcher_doubt_connections(struct fetcher *fetcher)
{
    resolver_distrust_stale(fetcher->pool->resolver);
    if (clock_monotonic_ms() >= fetcher->next_doubt)
        fetcher_drop_connections(fetcher);
}
