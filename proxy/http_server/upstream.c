#include "http_server/upstream.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "loop/resolver.h"
#include "net/address.h"

enum {
    CONNECT_TIMEOUT_MS = 5000,
    ADDRESS_TIMEOUT_MS = 1500, /* while others wait their turn; enough to repeat a lost SYN */
};

struct destination {
    struct event_base *base;
    const struct url *url;
    char *host;
    const char *addresses; /* as the resolver gives them; NULL if it must be asked */
    struct resolver *resolver;
    SSL_CTX *tls; /* NULL for plain text */
    const char *guard_name;
    struct authorities *authorities;
};

struct attempt {
    struct destination *destination;
    struct question question;
    struct event *timer;
    int64_t deadline;
    char *addresses;
    char *untried; /* the rest of those, or NULL */
    bool has_stream;
    bool is_connected;
    const char *cause; /* of the last failure */
    char *advice;      /* replaces it, once a server has shown that it is not the guard */
};

static SSL_CTX *new_context(void)
{
    SSL_CTX *context = must_have(SSL_CTX_new(TLS_client_method()));
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    if (SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1)
        abort();
    return context;
}

struct destination *destination_new(struct loop *loop, const struct url *url, const char *guard_name,
                                    struct authorities *authorities)
{
    struct destination *destination = memory_new(1, sizeof *destination);
    bool is_usual_port = same_string(url->port, url->https ? "443" : "80");
    bool is_address = host_address(url->host, &(struct in6_addr){ 0 });
    bool is_localhost = !is_address && is_visible_word(url->host) && !host_needs_lookup(url->host);
    *destination = (struct destination){
        .base = loop->base,
        .url = url,
        .host = is_usual_port ? string_copy(url->host) : string_format("%s:%s", url->host, url->port),
        .addresses = is_address     ? url->host
                     : is_localhost ? "127.0.0.1,[::1]"
                                    : NULL,
        .resolver =
            resolver_new(loop->base, url->https), /* only TLS shows that an old address is still right */
        .tls = url->https ? new_context() : NULL,
        .guard_name = guard_name,
        .authorities = authorities,
    };
    return destination;
}

void destination_free(struct destination *destination)
{
    resolver_free(destination->resolver);
    SSL_CTX_free(destination->tls);
    memory_free(destination->host);
    memory_free(destination);
}

const char *destination_host(const struct destination *destination)
{
    return destination->host;
}

static bool expect_name(SSL *tls, const struct destination *destination)
{
    const char *name = destination->guard_name ? destination->guard_name : destination->url->host;
    X509_VERIFY_PARAM *expected = SSL_get0_param(tls);
    struct in6_addr address;
    if (host_address(name, &address)) {
        size_t skipped = IN6_IS_ADDR_V4MAPPED(&address) ? sizeof address - sizeof(struct in_addr) : 0;
        return X509_VERIFY_PARAM_set1_ip(expected, address.s6_addr + skipped, sizeof address - skipped) == 1;
    }
    size_t length = strlen(name);
    OWNED_STRING bare = must_have(strndup(name, length - (length > 1 && name[length - 1] == '.')));
    unsigned wildcards =
        destination->guard_name ? X509_CHECK_FLAG_NO_WILDCARDS : X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS;
    SSL_set_hostflags(tls, wildcards | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    /* To OpenSSL an empty name is any, and a leading dot any under it. */
    return *bare && *bare != '.' && X509_VERIFY_PARAM_set1_host(expected, bare, 0) == 1 &&
           SSL_set_tlsext_host_name(tls, bare) == 1;
}

/* NULL if the name cannot be checked. Without any CA, the context's empty store verifies nothing. */
static SSL *new_tls(const struct destination *destination)
{
    SSL *tls = must_have(SSL_new(destination->tls));
    SSL_set_connect_state(tls);
    X509_STORE *store =
        destination->authorities ? authorities_store(destination->authorities) : system_roots();
    if (SSL_set1_verify_cert_store(tls, store) == 1 && expect_name(tls, destination))
        return tls;
    SSL_free(tls);
    return NULL;
}

static void drop_stream(struct upstream *upstream)
{
    if (upstream->attempt->has_stream)
        stream_close(&upstream->stream);
    upstream->attempt->has_stream = upstream->attempt->is_connected = false;
}

static void end_attempt(struct upstream *upstream)
{
    struct attempt *attempt = upstream->attempt;
    question_cancel(&attempt->question);
    event_free(attempt->timer);
    memory_free(attempt->addresses);
    memory_free(attempt->advice);
    memory_free(attempt);
    upstream->attempt = NULL;
}

static void on_stream_ready(void *arg);

static bool start_connecting(struct upstream *upstream, const char *host)
{
    struct attempt *attempt = upstream->attempt;
    const struct destination *destination = attempt->destination;
    OWNED_STRING text = string_format("%s:%s", host, destination->url->port);
    struct address address;
    struct error error;
    SSL *tls = NULL;
    if (!address_parse(text, &address, &error) || (destination->tls && !(tls = new_tls(destination)))) {
        attempt->cause = "the address or the name is not valid";
        return false;
    }
    int fd = address_connect(&address);
    if (fd < 0) {
        if (!attempt->cause || (errno != EAFNOSUPPORT && errno != EADDRNOTAVAIL && errno != ENETUNREACH))
            attempt->cause = strerror(errno); /* that there is no IPv6 says less than IPv4's failure */
        SSL_free(tls);
        return false;
    }
    socket_suit_streams(fd);
    stream_open(&upstream->stream, destination->base, fd, tls, on_stream_ready, upstream);
    stream_await_output(&upstream->stream);
    attempt->has_stream = true;
    return true;
}

static void try_next_address(struct upstream *upstream)
{
    struct attempt *attempt = upstream->attempt;
    drop_stream(upstream);
    int64_t left = attempt->deadline - clock_monotonic_ms();
    while (left > 0 && attempt->untried) {
        if (start_connecting(upstream, strsep(&attempt->untried, ","))) {
            /* Loopback refuses at once. If it is silent, the server is there and its backlog is full. */
            bool shares_time = attempt->untried && !attempt->destination->addresses;
            timer_start(attempt->timer, shares_time && left > ADDRESS_TIMEOUT_MS ? ADDRESS_TIMEOUT_MS : left);
            return;
        }
    }
    upstream->failure = string_format("cannot connect to %s: %s", attempt->destination->host,
                                      attempt->advice  ? attempt->advice
                                      : attempt->cause ? attempt->cause
                                                       : "DNS did not answer in time");
    upstream->state = UPSTREAM_FAILED;
    end_attempt(upstream);
    upstream->on_ready(upstream->arg);
}

/* For a handshake with what should be a guard, which has failed or timed out. */
static void advise(struct attempt *attempt, const struct stream *stream)
{
    const char *name = attempt->destination->guard_name;
    if (!name)
        return;
    long verdict = SSL_get_verify_result(stream->tls);
    memory_free(attempt->advice);
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH)
        attempt->advice = string_format("its certificate is not for %s, so it is not that service's guard; "
                                        "correct url or service in FORWARDS",
                                        name);
    else if (verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID)
        attempt->advice = string_format("%s; compare this machine's clock with the issuer's", attempt->cause);
    else if (verdict != X509_V_OK)
        attempt->advice = string_format("its certificate is from no CA in OAUTH_CA_FILE (%s); correct url in "
                                        "FORWARDS, or give that file the issuer's present /ca.pem",
                                        attempt->cause);
    else if (stream->tls_reason == SSL_R_TLSV1_ALERT_INTERNAL_ERROR)
        attempt->advice = string_copy("the guard has no certificate yet, or it has expired; see the guard's "
                                      "/readyz?verbose, and that the issuer has a CA_STORE");
    else if (SSL_get_state(stream->tls) == TLS_ST_CW_CLNT_HELLO && stream->tls_reason < SSL_AD_REASON_OFFSET)
        attempt->advice =
            string_format("it did not answer in TLS (%s); if it is a plain HTTP server, start a guard "
                          "in front of it, or correct url in FORWARDS",
                          attempt->cause);
}

static void on_timer(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct upstream *upstream = arg;
    if (upstream->attempt->has_stream)
        upstream->attempt->cause =
            upstream->attempt->is_connected ? "the TLS handshake timed out" : "timed out";
    if (upstream->attempt->is_connected)
        advise(upstream->attempt, &upstream->stream);
    if (upstream->attempt->has_stream && upstream->attempt->destination->addresses)
        upstream->attempt->untried = NULL; /* the other loopback's refusal would hide that cause */
    try_next_address(upstream);
}

static enum stream_result go_on_connecting(struct stream *stream, struct attempt *attempt)
{
    if (!attempt->is_connected) {
        int failure = 0;
        getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure });
        if (failure) {
            attempt->cause = strerror(failure);
            return STREAM_ENDED;
        }
        attempt->is_connected = true;
        timer_start(attempt->timer, attempt->deadline - clock_monotonic_ms());
    }
    enum stream_result result = stream->tls ? stream_shake_hands(stream) : STREAM_DONE;
    if (result != STREAM_DONE && result != STREAM_WAITS) {
        long verdict = SSL_get_verify_result(stream->tls);
        attempt->cause = verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                         : result == STREAM_BAD_TLS && stream->tls_failure
                             ? stream->tls_failure
                             : "it closed the connection in the TLS handshake";
        advise(attempt, stream);
    }
    return result;
}

static void on_stream_ready(void *arg)
{
    struct upstream *upstream = arg;
    if (upstream->attempt) {
        enum stream_result result = go_on_connecting(&upstream->stream, upstream->attempt);
        if (result != STREAM_DONE) {
            if (result != STREAM_WAITS)
                try_next_address(upstream);
            return;
        }
        end_attempt(upstream);
        upstream->state = UPSTREAM_OPEN;
        stream_await_input(&upstream->stream);
    }
    upstream->on_ready(upstream->arg);
}

static void on_addresses(const char *addresses, void *arg)
{
    struct attempt *attempt = arg;
    attempt->untried = attempt->addresses = string_copy(addresses);
    attempt->cause = addresses ? NULL : "DNS gave no address";
    event_active(attempt->timer, EV_TIMEOUT, 0);
}

void upstream_open(struct upstream *upstream, struct destination *destination, void (*on_ready)(void *arg),
                   void *arg)
{
    struct attempt *attempt = memory_new(1, sizeof *attempt);
    *attempt = (struct attempt){
        .destination = destination,
        .question = { .done = on_addresses, .arg = attempt },
        .timer = must_have(evtimer_new(destination->base, on_timer, upstream)),
        .deadline = clock_monotonic_ms() + CONNECT_TIMEOUT_MS,
    };
    *upstream = (struct upstream){
        .state = UPSTREAM_CONNECTING, .attempt = attempt, .on_ready = on_ready, .arg = arg
    };
    timer_start(attempt->timer, CONNECT_TIMEOUT_MS);
    if (destination->addresses)
        on_addresses(destination->addresses, attempt);
    else
        resolver_ask(destination->resolver, destination->url->host, &attempt->question);
}

void upstream_close(struct upstream *upstream)
{
    if (upstream->state == UPSTREAM_OPEN)
        stream_close(&upstream->stream);
    if (upstream->attempt) {
        drop_stream(upstream);
        end_attempt(upstream);
    }
    string_release(&upstream->failure);
    upstream->state = UPSTREAM_CLOSED;
}
