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

/* Others may read the first three fields, and add to `output`. */
struct stream {
    int fd;
    SSL *tls; /* NULL for plain text */
    struct evbuffer *output;

    void (*on_ready)(void *arg);
    void *arg;
    struct event *readable;
    struct event *writable;
    bool awaits_input;
    bool holds_input_record;
    size_t chain_memory;
    unsigned late_handshakes; /* such messages since we last wrote */
};

/* Takes `fd` and `tls`. The stream must not move. */
void stream_open(struct stream *stream, struct event_base *base, int fd, SSL *tls,
                 void (*on_ready)(void *arg), void *arg);
void stream_close(struct stream *stream);

/* Each asks for one call of `on_ready`, from a later turn of the loop. */
void stream_await_input(struct stream *stream);
void stream_await_turn(struct stream *stream);

void stream_call_soon(struct stream *stream); /* the same, at the end of this turn */

enum stream_result stream_shake_hands(struct stream *stream);
enum stream_result stream_read(struct stream *stream, char buffer[STREAM_READ_SIZE], size_t *length);
enum stream_result stream_flush(struct stream *stream); /* done once `output` is empty */

/* Tells the peer that no more will come. What is read after that is not decrypted. */
void stream_end_output(struct stream *stream);

/* Whether a call of `on_ready` is due, though the loop has not seen that yet. */
bool stream_is_ready(const struct stream *stream);

/* About what TLS holds for it beyond what any idle connection takes. */
size_t stream_memory(const struct stream *stream);
