/* A connected socket, plain or under TLS, that never blocks and keeps no input. Its owner reads only when it
 * has room, so a peer that sends faster is held back by TCP. */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <openssl/types.h>
#include <stdbool.h>

enum { STREAM_READ_SIZE = 16 * 1024 }; /* a whole TLS record, so that OpenSSL keeps none back */

enum stream_result {
    STREAM_DONE,
    STREAM_WAITS, /* `on_ready` will be called when it is worth trying again */
    STREAM_ENDED,
    STREAM_BAD_TLS,
};

/* Others may read the first seven fields, and add to `output`. */
struct stream {
    int fd;
    SSL *tls; /* NULL for plain text */
    struct evbuffer *output;
    bool awaits_input; /* no call of `on_ready` has come since stream_await_input() */
    bool was_cut; /* it ended by a reset, a timeout or without TLS's own notice, so input may be missing */
    const char *tls_failure; /* OpenSSL's words for the last one, or NULL */
    int tls_reason;          /* its SSL_R_ code */

    void (*on_ready)(void *arg);
    void *arg;
    struct event *readable;
    struct event *writable;
    bool holds_input_record;
    size_t chain_memory;
    unsigned late_handshakes; /* such messages since we last wrote */
};

/* Takes `fd` and `tls`. The stream must not move. */
void stream_open(struct stream *stream, struct event_base *base, int fd, SSL *tls,
                 void (*on_ready)(void *arg), void *arg);
void stream_start_tls(struct stream *stream, SSL *tls); /* for one opened without, and not yet read */
void stream_close(struct stream *stream);
void stream_reset_on_close(struct stream *stream); /* so that the peer cannot take the end for a proper one */

/* Each asks for one call of `on_ready`, from a later turn of the loop. */
void stream_await_input(struct stream *stream);
void stream_await_output(struct stream *stream);
void stream_await_turn(struct stream *stream);

void stream_call_soon(struct stream *stream); /* the same, at the end of this turn */

enum stream_result stream_shake_hands(struct stream *stream);
/* Under TLS, `size` is at least STREAM_READ_SIZE. */
enum stream_result stream_read(struct stream *stream, char *buffer, size_t size, size_t *length);
enum stream_result stream_flush(struct stream *stream); /* done once `output` is empty */

/* Sends `data` after `output`, and copies there only what the socket does not take at once. */
enum stream_result stream_write(struct stream *stream, const char *data, size_t length);

/* Tells the peer that no more will come, once `output` is empty. Reading goes on. */
enum stream_result stream_half_close(struct stream *stream);

/* The same, without waiting. What is read after that is not decrypted. */
void stream_end_output(struct stream *stream);

/* Whether a call of `on_ready` is due, though the loop has not seen that yet. */
bool stream_is_ready(const struct stream *stream);

/* Whether the connection is gone, for an owner that is not reading it. */
bool stream_has_failed(const struct stream *stream);

/* About what TLS holds for it beyond what any idle connection takes. */
size_t stream_memory(const struct stream *stream);
