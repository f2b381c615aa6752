#include <sys/param.h>

#include "fuzz.h"
#include "kube/cluster.h"
#include "kube/event_reader.h"

struct reading {
    struct text seen;
    size_t items;
    bool whole;
};

static void note(enum kube_event event, const struct kube_item *item, void *arg)
{
    struct reading *reading = arg;
    REQUIRE(!*item->name || is_kubernetes_name(item->name));
    REQUIRE(!*item->namespace || is_kubernetes_name(item->namespace));
    REQUIRE(!*item->version || is_visible_word(item->version));
    if (event != KUBE_PAGE_END && !item->object)
        require_reason(item->problem);
    /* The parser has read the same bytes by itself. */
    const char *name = json_string_member(json_member(item->object, "metadata"), "name");
    REQUIRE(!name || !*item->name || same_string(name, item->name));
    reading->items += event == KUBE_ITEM;
    text_add_format(&reading->seen, "%d %s/%s %s %s\n", (int)event, item->namespace, item->name, item->uid,
                    item->version);
}

static struct reading read_in(const struct text *input, bool list, size_t chunk, size_t max_object_size)
{
    struct reading reading = { 0 };
    struct event_reader *reader = event_reader_new(list, max_object_size, note, &reading);
    bool sound = true;
    for (size_t at = 0; sound && at < input->length; at += chunk)
        sound = event_reader_feed(reader, input->data + at, MIN(chunk, input->length - at));
    reading.whole = event_reader_is_whole(reader);
    REQUIRE(sound || !reading.whole);
    event_reader_free(reader);
    return reading;
}

/* Without escapes, which the API server does not put in keys, it finds the items that the parser does. */
static void compare_with_parser(const struct text *input, size_t found)
{
    OWNED_JSON list = json_parse_object(input, NULL, &(struct error){ "" });
    json_object *items = json_member(list, "items");
    if (!json_object_is_type(items, json_type_array) || strstr(input->data, "\\u"))
        return;
    size_t count = 0;
    for (size_t i = 0; i < json_array_length(items); i++) {
        json_object *item = json_object_array_get_idx(items, i);
        count += json_object_is_type(item, json_type_object) || json_object_is_type(item, json_type_array);
    }
    REQUIRE(count == found);
}

/* Neither the size of the chunks nor the limit changes which objects are reported. */
void fuzz(const struct text *input)
{
    for (int list = 0; list <= 1; list++) {
        struct reading at_once = read_in(input, list, input->length, input->length);
        struct reading in_bits = read_in(input, list, 1 + input->length % 7, 64);
        REQUIRE(same_string(at_once.seen.data, in_bits.seen.data) && at_once.whole == in_bits.whole);
        if (list && at_once.whole)
            compare_with_parser(input, at_once.items);
        text_free(&at_once.seen);
        text_free(&in_bits.seen);
    }
}
