#include "http_server/stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    MAX_LATE_HANDSHAKES = 4, /* key updates and refused renegotiations cost CPU, and could come without end */
    RECORD_MEMORY = 17 * 1024,
    ORDINARY_HANDSHAKE_BYTES = 8 * 1024,
    ORDINARY_HANDSHAKE_MEMORY = 48 * 1024,
    LARGE_HANDSHAKE_MEMORY = 384 * 1024,
    ORDINARY_CHAIN_BYTES = 2 * 1024,
    MEMORY_PER_CHAIN_BYTE = 12, /* OpenSSL keeps a client's certificates decoded */
};

/* The event stays in the kernel's set until input comes that nobody awaits. A kept connection then needs no
 * system call to switch between requests and replies. */
static void on_event(evutil_socket_t fd, short events, void *arg)
{
    (void)fd;
    struct stream *stream = arg;
    if (events & EV_READ && !stream->awaits_input) {
        event_del(stream->readable);
        return;
    }
    stream->awaits_input = false;
    stream->on_ready(stream->arg);
}

static void count_late_handshakes(int sent, int version, int type, const void *message, size_t length,
                                  SSL *tls, void *stream)
{
    (void)version, (void)message, (void)length;
    ((struct stream *)stream)->late_handshakes += SSL_is_server(tls) && !sent && type == SSL3_RT_HANDSHAKE;
}

void stream_open(struct stream *stream, struct event_base *base, int fd, SSL *tls,
                 void (*on_ready)(void *arg), void *arg)
{
    *stream = (struct stream){ .fd = fd, .on_ready = on_ready, .arg = arg };
    stream->output = must_have(evbuffer_new());
    stream->readable = must_have(event_new(base, fd, EV_READ | EV_PERSIST, on_event, stream));
    stream->writable = must_have(event_new(base, fd, EV_WRITE, on_event, stream));
    if (tls)
        stream_start_tls(stream, tls);
}

void stream_start_tls(struct stream *stream, SSL *tls)
{
    stream->tls = tls;
    BIO *socket = must_have(BIO_new_socket(stream->fd, BIO_NOCLOSE));
    SSL_set_bio(tls, socket, socket);
    SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_clear_mode(tls, SSL_MODE_AUTO_RETRY); /* one record a call, whatever its type */
}

void stream_close(struct stream *stream)
{
    event_free(stream->readable);
    event_free(stream->writable);
    evbuffer_free(stream->output);
    SSL_free(stream->tls);
    close(stream->fd);
}

void stream_reset_on_close(struct stream *stream)
{
    setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
}

void stream_await_output(struct stream *stream)
{
    event_add(stream->writable, NULL);
}

void stream_await_input(struct stream *stream)
{
    stream->awaits_input = true;
    event_add(stream->readable, NULL);
}

void stream_await_turn(struct stream *stream)
{
    timer_start(stream->writable, 0);
}

void stream_call_soon(struct stream *stream)
{
    event_active(stream->writable, EV_WRITE, 0);
}

static enum stream_result wait_for(struct stream *stream, short event)
{
    if (event == EV_READ)
        stream_await_input(stream);
    else
        stream_await_output(stream);
    return STREAM_WAITS;
}

static enum stream_result after_system_call(struct stream *stream, ssize_t result, short event)
{
    /* The kernel tells of a reset once, even to a write. EPIPE means that the input had ended before it. */
    stream->was_cut |= result < 0 && errno != EAGAIN && errno != EPIPE;
    return result > 0 ? STREAM_DONE : result < 0 && errno == EAGAIN ? wait_for(stream, event) : STREAM_ENDED;
}

/* OpenSSL's queue of errors must have been cleared before the call. */
static enum stream_result after_tls_call(struct stream *stream, int result)
{
    int need = SSL_get_error(stream->tls, result);
    if (stream->late_handshakes > MAX_LATE_HANDSHAKES)
        return STREAM_BAD_TLS;
    if (need == SSL_ERROR_WANT_READ || need == SSL_ERROR_WANT_WRITE)
        return wait_for(stream, need == SSL_ERROR_WANT_READ ? EV_READ : EV_WRITE);
    if (need == SSL_ERROR_NONE)
        return STREAM_DONE;
    unsigned long failure = ERR_peek_last_error();
    ERR_clear_error();
    stream->tls_failure = ERR_reason_error_string(failure);
    stream->tls_reason = ERR_GET_REASON(failure);
    if (ERR_GET_LIB(failure) != ERR_LIB_SSL || ERR_GET_REASON(failure) == SSL_R_UNEXPECTED_EOF_WHILE_READING)
        return STREAM_ENDED; /* the peer only hung up */
    if (SSL_in_init(stream->tls))
        LOG(LOG_LEVEL_DEBUG, "TLS handshake failed", LOG_STRING("error", stream->tls_failure));
    return STREAM_BAD_TLS;
}

enum stream_result stream_shake_hands(struct stream *stream)
{
    ERR_clear_error();
    enum stream_result result = after_tls_call(stream, SSL_do_handshake(stream->tls));
    if (result != STREAM_DONE)
        return result;
    SSL_set_msg_callback(stream->tls, count_late_handshakes);
    SSL_set_msg_callback_arg(stream->tls, stream);
    uint64_t received = BIO_number_read(SSL_get_rbio(stream->tls));
    if (SSL_get0_peer_certificate(stream->tls) && received > ORDINARY_CHAIN_BYTES)
        stream->chain_memory = MEMORY_PER_CHAIN_BYTE * (received - ORDINARY_CHAIN_BYTES);
    return result;
}

enum stream_result stream_read(struct stream *stream, char *buffer, size_t size, size_t *length)
{
    if (!stream->tls) {
        ssize_t count = recv(stream->fd, buffer, size, 0); /* cheaper than read() */
        *length = count > 0 ? (size_t)count : 0;
        return after_system_call(stream, count, EV_READ);
    }
    ERR_clear_error();
    *length = 0;
    enum stream_result result = after_tls_call(stream, SSL_read_ex(stream->tls, buffer, size, length));
    stream->holds_input_record = result == STREAM_WAITS;
    stream->was_cut |= result != STREAM_DONE && result != STREAM_WAITS &&
                       !(SSL_get_shutdown(stream->tls) & SSL_RECEIVED_SHUTDOWN && !stream->tls_failure);
    return result;
}

static enum stream_result write_bytes(struct stream *stream, const char *data, size_t length, size_t *written)
{
    if (!stream->tls) {
        ssize_t count = send(stream->fd, data, length, MSG_NOSIGNAL);
        *written = count > 0 ? (size_t)count : 0;
        return after_system_call(stream, count, EV_WRITE);
    }
    ERR_clear_error();
    enum stream_result result = after_tls_call(stream, SSL_write_ex(stream->tls, data, length, written));
    stream->late_handshakes = *written > 0 ? 0 : stream->late_handshakes;
    return result;
}

static enum stream_result write_some(struct stream *stream)
{
    if (!stream->tls)
        return after_system_call(stream, evbuffer_write(stream->output, stream->fd), EV_WRITE);
    struct evbuffer_iovec piece;
    size_t written = 0;
    evbuffer_peek(stream->output, -1, NULL, &piece, 1);
    enum stream_result result = write_bytes(stream, piece.iov_base, piece.iov_len, &written);
    evbuffer_drain(stream->output, written);
    return result;
}

enum stream_result stream_flush(struct stream *stream)
{
    enum stream_result result = STREAM_DONE;
    while (result == STREAM_DONE && evbuffer_get_length(stream->output) > 0)
        result = write_some(stream);
    return result;
}

enum stream_result stream_write(struct stream *stream, const char *data, size_t length)
{
    enum stream_result result = stream_flush(stream);
    while (result == STREAM_DONE && length > 0) {
        size_t written = 0;
        result = write_bytes(stream, data, length, &written);
        data += written;
        length -= written;
    }
    if (result == STREAM_WAITS)
        evbuffer_add(stream->output, data, length);
    return result;
}

enum stream_result stream_half_close(struct stream *stream)
{
    enum stream_result result = stream_flush(stream);
    if (result == STREAM_DONE && stream->tls) {
        ERR_clear_error();
        int sent = SSL_shutdown(stream->tls);
        result = sent < 0 ? after_tls_call(stream, sent) : STREAM_DONE;
    }
    if (result == STREAM_DONE)
        shutdown(stream->fd, SHUT_WR);
    return result;
}

void stream_end_output(struct stream *stream)
{
    if (stream->tls) {
        SSL_shutdown(stream->tls);
        SSL_free(stream->tls);
        stream->tls = NULL;
        ERR_clear_error();
    }
    shutdown(stream->fd, SHUT_WR);
}

bool stream_is_ready(const struct stream *stream)
{
    short input = stream->awaits_input ? POLLIN : 0;
    short output = event_pending(stream->writable, EV_WRITE, NULL) ? POLLOUT : 0;
    return (input || output) && poll(&(struct pollfd){ stream->fd, (short)(input | output), 0 }, 1, 0) > 0;
}

bool stream_has_failed(const struct stream *stream)
{
    struct pollfd state = { .fd = stream->fd };
    return poll(&state, 1, 0) > 0 && state.revents & POLLERR;
}

size_t stream_memory(const struct stream *stream)
{
    const SSL *tls = stream->tls;
    uint64_t received = tls ? BIO_number_read(SSL_get_rbio(tls)) : 0;
    if (received == 0)
        return 0;
    if (!SSL_is_init_finished(
            tls)) /* it makes room for a ClientHello, up to 128 KiB, once four bytes announce it */
        return SSL_get_state(tls) == TLS_ST_SR_CLNT_HELLO || received > ORDINARY_HANDSHAKE_BYTES
                   ? LARGE_HANDSHAKE_MEMORY
                   : ORDINARY_HANDSHAKE_MEMORY;
    size_t records = (size_t)stream->holds_input_record + (evbuffer_get_length(stream->output) > 0);
    return records * RECORD_MEMORY + stream->chain_memory;
}
