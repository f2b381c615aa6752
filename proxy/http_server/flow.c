#include "http_server/flow.h"

#include "http/hop.h"
#include "http/writer.h"

enum {
    BODY_READ_SIZE = 63 * 1024,   /* with its framing, it fits one TCP segment and a block of 64 KiB */
    FRUGAL_READ_SIZE = 12 * 1024, /* and this a block of 16 KiB */
    READS_PER_TURN = 4,
    CHUNK_FRAMING = 64, /* room for a chunk's size line and end, and for the last chunk */
};

/* For all flows. Heads hold tokens and are wiped from it; bodies are only overwritten. */
static char shared[BODY_READ_SIZE];

/* A source that awaits input has none, which spares the read that would only say so. */
static size_t read_shared(struct flow *flow, size_t size)
{
    size_t length = 0;
    if (!flow->source_has_ended && !flow->source->awaits_input) {
        enum stream_result result = stream_read(flow->source, shared, size, &length);
        flow->source_has_ended = result != STREAM_DONE && result != STREAM_WAITS;
    }
    return length;
}

size_t flow_read_ahead(struct flow *flow)
{
    size_t length = flow->input.length > 0 ? 0 : read_shared(flow, STREAM_READ_SIZE);
    if (length > 0) {
        text_add_bytes(&flow->input, shared, length);
        explicit_bzero(shared, length);
        stream_await_input(flow->source);
    }
    return flow->input.length - flow->parsed;
}

struct http_bytes flow_waiting_input(const struct flow *flow)
{
    return (struct http_bytes){ text_string(&flow->input) + flow->parsed, flow->input.length - flow->parsed };
}

static void leave_input(struct flow *flow, size_t left)
{
    if (left == 0)
        text_free(&flow->input);
    flow->parsed = flow->input.length - left;
}

enum flow_result flow_parse_head(struct flow *flow)
{
    struct http_bytes input = flow_waiting_input(flow);
    enum http_event event = http_read(&flow->reader, &input);
    leave_input(flow, input.length);
    return event == HTTP_HEAD       ? FLOW_DONE
           : event == HTTP_ERROR    ? FLOW_MALFORMED
           : flow->source_has_ended ? FLOW_CUT_SHORT
                                    : FLOW_WAITS;
}

static bool send_bytes(struct flow *flow, const char *data, size_t length)
{
    enum stream_result result = flow->sink_has_failed ? STREAM_ENDED : stream_write(flow->sink, data, length);
    flow->sink_has_failed = result != STREAM_DONE && result != STREAM_WAITS;
    return result != STREAM_WAITS;
}

bool flow_send(struct flow *flow)
{
    bool is_sent = send_bytes(flow, text_string(&flow->out), flow->out.length);
    text_free(&flow->out);
    return is_sent;
}

bool flow_shut_sink(struct flow *flow)
{
    if (!flow->sink_is_shut && flow_send(flow))
        flow->sink_is_shut = flow->sink_has_failed || stream_half_close(flow->sink) != STREAM_WAITS;
    return flow->sink_is_shut;
}

/* `following` is how much input comes after it. */
static void pass_piece(struct flow *flow, struct http_bytes piece, size_t following)
{
    if (flow->form == FLOW_IN_CHUNKS) {
        size_t needed = flow->out.length + piece.length + following + CHUNK_FRAMING;
        if (needed > flow->out.capacity)
            text_grow(&flow->out, needed);
        http_write_chunk(&flow->out, piece.data, piece.length);
    } else if (flow->out.length > 0 || following > 0) {
        text_add_bytes(&flow->out, piece.data, piece.length);
    } else {
        send_bytes(flow, piece.data, piece.length);
    }
}

static enum flow_result pass_input(struct flow *flow, struct http_bytes *input)
{
    if (flow->form == FLOW_TUNNEL) {
        pass_piece(flow, *input, 0);
        input->length = 0;
        return FLOW_WAITS;
    }
    enum http_event event;
    while ((event = http_read(&flow->reader, input)) == HTTP_BODY)
        pass_piece(flow, flow->reader.body, input->length);
    return event == HTTP_END ? FLOW_DONE : event == HTTP_ERROR ? FLOW_MALFORMED : FLOW_WAITS;
}

static size_t read_size(const struct flow *flow)
{
    if (!flow->is_frugal)
        return sizeof shared;
    if (flow->source->tls)
        return STREAM_READ_SIZE;
    /* What a TLS sink does not take is kept twice: as it is, and encrypted. */
    return flow->sink->tls ? STREAM_READ_SIZE / 2 : FRUGAL_READ_SIZE;
}

static enum flow_result pass_new_input(struct flow *flow)
{
    enum flow_result result = FLOW_WAITS;
    size_t size = read_size(flow), length = 0;
    for (int i = 0; i < READS_PER_TURN && result == FLOW_WAITS && flow_send(flow) && !flow->sink_has_failed;
         i++) {
        length = read_shared(flow, size);
        struct http_bytes input = { shared, length };
        result = pass_input(flow, &input);
        if (input.length > 0) {
            text_add_bytes(&flow->input, input.data, input.length);
            explicit_bzero(shared + length - input.length, input.length);
        }
        if (length < (flow->source->tls ? STREAM_READ_SIZE : size))
            break;
    }
    if (length > 0)
        stream_await_input(flow->source);
    return result;
}

enum flow_result flow_pass_body(struct flow *flow)
{
    struct http_bytes input = flow_waiting_input(flow);
    enum flow_result result = pass_input(flow, &input);
    leave_input(flow, input.length);
    if (result == FLOW_WAITS)
        result = pass_new_input(flow);
    if (result == FLOW_WAITS && flow->source_has_ended) {
        bool may_end = flow->form == FLOW_TUNNEL || http_may_end(&flow->reader);
        result = may_end && !flow->source->was_cut ? FLOW_DONE : FLOW_CUT_SHORT;
    }
    if (result == FLOW_DONE && flow->form == FLOW_IN_CHUNKS)
        hop_write_last_chunk(&flow->out, text_string(&flow->reader.trailers));
    return result;
}

size_t flow_memory(const struct flow *flow)
{
    return flow->input.capacity + flow->out.capacity + http_reader_memory(&flow->reader);
}

void flow_clear(struct flow *flow)
{
    http_reader_reset(&flow->reader);
    text_free(&flow->out);
    text_free(&flow->input);
    *flow = (struct flow){ .source = flow->source, .sink = flow->sink, .reader = flow->reader };
}
