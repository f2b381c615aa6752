/* It follows only brackets, strings and keys. Each object is then checked by the strict parser, and one that
 * is too large for that is still known by what passed under its `metadata`. */
#include "kube/event_reader.h"

#include <stdlib.h>

#include "kube/cluster.h"

enum { LEVELS = 5, KEY_SIZE = 24, NAME_SIZE = 256, WORD_SIZE = 2048 };

struct identity {
    char name[NAME_SIZE];
    char namespace[NAME_SIZE];
    char uid[NAME_SIZE];
    char version[NAME_SIZE];
    int64_t generation;
};

struct event_reader {
    bool list;
    size_t max_size;
    event_read *found;
    void *arg;

    bool broken;
    bool in_string;
    bool escaped;
    size_t depth;                /* of open brackets; the list or the event is at 1 */
    char keys[LEVELS][KEY_SIZE]; /* by depth, of the value being read; empty in an array */
    char word[WORD_SIZE];        /* the last string or number, as written */
    size_t word_length;          /* WORD_SIZE if it did not fit */

    bool has_content; /* a list's "items", or an event's "object" */
    bool page_ended;
    char type[KEY_SIZE];
    char list_version[NAME_SIZE];
    char next_page[WORD_SIZE];

    size_t object_depth;
    bool in_object;
    bool in_managed_fields;
    bool too_large;
    struct text object;
    struct identity identity;
};

struct event_reader *event_reader_new(bool list, size_t max_object_size, event_read *found, void *arg)
{
    struct event_reader *reader = memory_new(1, sizeof *reader);
    *reader = (struct event_reader){
        .list = list, .max_size = max_object_size, .found = found, .arg = arg, .object_depth = list ? 3 : 2
    };
    return reader;
}

void event_reader_free(struct event_reader *reader)
{
    if (reader)
        text_free(&reader->object);
    memory_free(reader);
}

static bool key_is(const struct event_reader *reader, size_t depth, const char *key)
{
    return strcmp(reader->keys[depth], key) == 0;
}

/* One that does not fit leaves `out` empty. */
static bool copy_word(const struct event_reader *reader, char *out, size_t size)
{
    bool fits = reader->word_length < size;
    size_t length = fits ? reader->word_length : 0;
    memcpy(out, reader->word, length);
    out[length] = '\0';
    return fits;
}

static bool in_own_metadata(const struct event_reader *reader)
{
    return reader->in_object && reader->depth == reader->object_depth + 1 &&
           key_is(reader, reader->object_depth, "metadata");
}

static void note_identity(struct event_reader *reader)
{
    struct identity *identity = &reader->identity;
    char number[KEY_SIZE];
    if (key_is(reader, reader->depth, "name"))
        copy_word(reader, identity->name, NAME_SIZE);
    else if (key_is(reader, reader->depth, "namespace"))
        copy_word(reader, identity->namespace, NAME_SIZE);
    else if (key_is(reader, reader->depth, "uid"))
        copy_word(reader, identity->uid, NAME_SIZE);
    else if (key_is(reader, reader->depth, "resourceVersion"))
        copy_word(reader, identity->version, NAME_SIZE);
    else if (key_is(reader, reader->depth, "generation") && copy_word(reader, number, sizeof number))
        identity->generation = strtoll(number, NULL, 10);
}

static void end_value(struct event_reader *reader)
{
    if (in_own_metadata(reader)) {
        note_identity(reader);
    } else if (reader->depth == 1 && key_is(reader, 1, "type")) {
        copy_word(reader, reader->type, sizeof reader->type);
    } else if (reader->list && reader->depth == 2 && key_is(reader, 1, "metadata")) {
        if (key_is(reader, 2, "resourceVersion"))
            copy_word(reader, reader->list_version, NAME_SIZE);
        else if (key_is(reader, 2, "continue")) /* a lost token would make part of a list look whole */
            reader->broken = !copy_word(reader, reader->next_page, WORD_SIZE);
    }
    if (reader->depth < LEVELS)
        reader->keys[reader->depth][0] = '\0';
    reader->word_length = 0;
}

static void report_object(struct event_reader *reader, enum kube_event event)
{
    const struct identity *identity = &reader->identity;
    struct error problem;
    OWNED_JSON object = reader->too_large ? NULL : json_parse_object(&reader->object, NULL, &problem);
    if (reader->too_large)
        error_set(&problem, "it is over %zu KiB", reader->max_size / 1024);
    else if (!object)
        error_set(&problem, "it cannot be parsed (%s)", problem.text);
    text_free(&reader->object);
    struct kube_item item = {
        .name = is_kubernetes_name(identity->name) ? identity->name : "",
        .namespace = is_kubernetes_name(identity->namespace) ? identity->namespace : "",
        .uid = is_visible_word(identity->uid) ? identity->uid : "",
        .version = is_visible_word(identity->version) ? identity->version : "",
        .generation = identity->generation,
        .object = object,
        .problem = object ? NULL : problem.text,
    };
    reader->found(event, &item, reader->arg);
}

static void end_event(struct event_reader *reader)
{
    static const struct {
        const char *type;
        enum kube_event event;
    } types[] = { { "ADDED", KUBE_CHANGED },
                  { "MODIFIED", KUBE_CHANGED },
                  { "DELETED", KUBE_DELETED },
                  { "BOOKMARK", KUBE_BOOKMARK },
                  { "ERROR", KUBE_ERROR } };
    size_t i = 0;
    while (i < COUNT_OF(types) && !same_string(reader->type, types[i].type))
        i++;
    reader->broken = i == COUNT_OF(types) || !reader->has_content;
    if (!reader->broken)
        report_object(reader, types[i].event);
    reader->has_content = false;
    reader->type[0] = '\0';
}

static void end_page(struct event_reader *reader)
{
    reader->broken = !reader->has_content || !is_visible_word(reader->list_version);
    reader->page_ended = true;
    struct kube_item item = { .name = "", .namespace = "", .uid = "", .version = reader->list_version };
    if (!reader->broken)
        reader->found(KUBE_PAGE_END, &item, reader->arg);
}

static void keep(struct event_reader *reader, char byte)
{
    if (!reader->in_object || reader->in_managed_fields || reader->too_large)
        return;
    reader->too_large = reader->object.length == reader->max_size;
    if (reader->too_large)
        text_free(&reader->object);
    else
        *text_extend(&reader->object, 1) = byte;
}

static void open_bracket(struct event_reader *reader, char bracket)
{
    bool managed_fields = in_own_metadata(reader) && key_is(reader, reader->depth, "managedFields");
    reader->word_length = 0;
    if (++reader->depth == reader->object_depth && key_is(reader, 1, reader->list ? "items" : "object")) {
        reader->in_object = reader->has_content = true;
        reader->too_large = false;
        reader->identity = (struct identity){ 0 };
        text_free(&reader->object);
    }
    keep(reader, bracket);
    reader->in_managed_fields |= managed_fields;
}

static void close_bracket(struct event_reader *reader, char bracket)
{
    end_value(reader);
    if (reader->broken)
        return;
    reader->depth--;
    if (in_own_metadata(reader))
        reader->in_managed_fields = false;
    keep(reader, bracket);
    if (reader->in_object && reader->depth < reader->object_depth) {
        reader->in_object = false;
        if (reader->list)
            report_object(reader, KUBE_ITEM);
    } else if (reader->depth == 0) {
        (reader->list ? end_page : end_event)(reader);
    }
}

static void add_to_word(struct event_reader *reader, char byte)
{
    if (reader->word_length < WORD_SIZE)
        reader->word[reader->word_length++] = byte;
}

static void end_key(struct event_reader *reader)
{
    if (reader->depth < LEVELS)
        copy_word(reader, reader->keys[reader->depth], KEY_SIZE);
    reader->has_content |= reader->list && key_is(reader, 1, "items"); /* an empty list's may be null */
    reader->word_length = 0;
}

static void read_byte(struct event_reader *reader, char byte)
{
    if (reader->in_string) {
        keep(reader, byte);
        reader->in_string = reader->escaped || byte != '"';
        reader->escaped = !reader->escaped && byte == '\\';
        if (reader->in_string)
            add_to_word(reader, byte);
    } else if (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t') {
        keep(reader, byte);
    } else if (reader->depth == 0 && (byte != '{' || reader->page_ended)) {
        reader->broken = true;
    } else if (byte == '{' || byte == '[') {
        open_bracket(reader, byte);
    } else if (byte == '}' || byte == ']') {
        close_bracket(reader, byte);
    } else {
        keep(reader, byte);
        if (byte == '"')
            reader->in_string = true;
        else if (byte == ':')
            end_key(reader);
        else if (byte == ',')
            end_value(reader);
        else
            add_to_word(reader, byte);
    }
}

bool event_reader_feed(struct event_reader *reader, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count && !reader->broken; i++)
        read_byte(reader, bytes[i]);
    return !reader->broken;
}

bool event_reader_is_whole(const struct event_reader *reader)
{
    return !reader->broken && reader->depth == 0 && reader->page_ended == reader->list;
}

const char *event_reader_continue(const struct event_reader *reader)
{
    return reader->next_page;
}
