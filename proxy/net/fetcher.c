/* How connections are made and kept: TLS, proxies, and handles that are set up once. */
#include <stdlib.h>

#include "base/clock.h"
#include "net/fetcher_private.h"

enum { POOL_SIZE = 128, DNS_CACHE_S = 5 };

static CURLcode apply_tls_files(CURL *handle, void *context, void *files)
{
    (void)handle;
    return tls_files_apply(files, context) ? CURLE_OK : CURLE_SSL_CERTPROBLEM;
}

static void set_tls_options(const struct fetcher *fetcher, CURL *handle)
{
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    /* Debian's built-in directory would add the system's roots to a custom CA, and turns the CA cache off. */
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    if (tls_files_authorities(fetcher->tls))
        curl_easy_setopt(handle, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, apply_tls_files);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, fetcher->tls);
    curl_easy_setopt(handle, CURLOPT_SSL_SESSIONID_CACHE, 0L); /* resuming would skip a changed CA */
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, fetcher->skip_verify ? 0L : 1L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, fetcher->skip_verify ? 0L : 2L);
}

static CURL *new_handle(const struct fetcher *fetcher)
{
    CURL *handle = must_have(curl_easy_init());
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "token-issuer-proxy/" VERSION);
    curl_easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, fetcher->unix_socket);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); /* else giving up on hung DNS blocks the loop */
    curl_easy_setopt(handle, CURLOPT_DNS_CACHE_TIMEOUT, (long)DNS_CACHE_S);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 2048L); /* both are allocated and wiped for each transfer */
    curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, 16384L);
    set_tls_options(fetcher, handle);
    return handle;
}

/* curl cannot empty its pool, but it can refuse connections by age, in whole seconds from 1 up. */
static void avoid_dropped_connections(struct fetcher *fetcher, CURL *handle)
{
    if (fetcher->tls_generation != tls_files_generation(fetcher->tls))
        fetcher_drop_connections(fetcher);
    if (!fetcher->dropped_at)
        return;
    long max_age_s = (long)((clock_monotonic_ms() - fetcher->dropped_at) / 1000) - 1;
    long too_soon = max_age_s <= 0;
    curl_easy_setopt(handle, CURLOPT_MAXLIFETIME_CONN, too_soon ? 0L : max_age_s);
    curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, too_soon);
    curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, too_soon);
}

CURL *fetcher_take_handle(struct fetcher *fetcher)
{
    CURL *handle = fetcher->idle_count > 0 ? fetcher->idle[--fetcher->idle_count] : new_handle(fetcher);
    avoid_dropped_connections(fetcher, handle);
    return handle;
}

void fetcher_return_handle(struct fetcher *fetcher, CURL *handle, bool succeeded)
{
    /* A handle counts its reconnects for life and gives up at five, so one that connected is not kept. */
    long connects = 1;
    curl_easy_getinfo(handle, CURLINFO_NUM_CONNECTS, &connects);
    if (!succeeded || connects > 0 || fetcher->idle_count == MAX_IDLE_HANDLES) {
        curl_easy_cleanup(handle); /* which leaves the loop first */
        return;
    }
    curl_easy_setopt(handle, CURLOPT_CURLU, NULL); /* what these point to ends with the fetch */
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, NULL);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, NULL);
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, NULL);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
    fetcher->idle[fetcher->idle_count++] = handle;
}

static const char *proxy_from_environment(const char *lower, const char *upper)
{
    const char *const names[] = { lower, upper, "all_proxy", "ALL_PROXY" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return value;
    }
    return "";
}

struct fetcher *fetcher_new(struct supervisor *supervisor, const struct fetcher_options *options,
                            struct error *error)
{
    struct tls_files *tls = tls_files_new(supervisor->watcher, &options->tls, error);
    if (!tls)
        return NULL;
    struct fetcher *fetcher = memory_new(1, sizeof *fetcher);
    *fetcher = (struct fetcher){
        .base = supervisor->base,
        .loop = curl_loop_new(supervisor->base, POOL_SIZE, fetch_transfer_ended),
        .tls = tls,
        .tls_generation = tls_files_generation(tls),
        .server_name = string_copy(options->server_name),
        .unix_socket = string_copy(options->unix_socket),
        .skip_verify = options->skip_verify,
        .ca_setting = options->ca_setting ? options->ca_setting : "ca_file",
        .http_proxy = proxy_from_environment("http_proxy", "HTTP_PROXY"),
        .https_proxy = proxy_from_environment("https_proxy", "HTTPS_PROXY"),
    };
    return fetcher;
}

void fetcher_free(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    while (fetcher->idle_count > 0)
        curl_easy_cleanup(fetcher->idle[--fetcher->idle_count]);
    curl_loop_free(fetcher->loop);
    tls_files_free(fetcher->tls);
    memory_free(fetcher->server_name);
    memory_free(fetcher->unix_socket);
    memory_free(fetcher);
}

void fetcher_drop_connections(struct fetcher *fetcher)
{
    fetcher->dropped_at = clock_monotonic_ms();
    fetcher->tls_generation = tls_files_generation(fetcher->tls);
}
