/* One direction of a relay. It reads only while all that it has read is sent, so it keeps at most one read's
 * worth for a slow reader, and no buffer while it is quiet. Whatever must wait, a stream's `on_ready`
 * follows. */
#pragma once

#include "http/reader.h"
#include "http_server/stream.h"

/* Its owner sets the first six fields, and may read the next three. */
struct flow {
    struct stream *source;
    struct stream *sink;
    struct http_reader reader;
    struct text out; /* heads, which leave with the first bytes of the body */
    enum { FLOW_AS_IT_IS, FLOW_IN_CHUNKS, FLOW_TUNNEL } form; /* of the body; a tunnel's is not parsed */
    bool is_frugal; /* it reads less at a time, so that a slow reader costs less */

    bool source_has_ended;
    bool sink_has_failed;
    bool sink_is_shut;

    struct text input; /* read ahead of the parser, */
    size_t parsed;     /* but for so many bytes */
};

enum flow_result {
    FLOW_WAITS,
    FLOW_DONE,
    FLOW_MALFORMED, /* the reader says how */
    FLOW_CUT_SHORT,
};

/* Reads, unless input is waiting already, and returns how much is. */
size_t flow_read_ahead(struct flow *flow);
struct http_bytes flow_waiting_input(const struct flow *flow);

enum flow_result flow_parse_head(struct flow *flow); /* from what was read ahead */
enum flow_result flow_pass_body(struct flow *flow);  /* not again after FLOW_DONE */

/* True once nothing is left to send, which is also so when the sink has failed. */
bool flow_send(struct flow *flow);
bool flow_shut_sink(struct flow *flow); /* the same, and then a half-close */

size_t flow_memory(const struct flow *flow);
void flow_clear(struct flow *flow); /* frees all, and readies it for a new connection */
