#include "sources/salvage.h"

#include "base/file.h"

enum { MAX_SALVAGED = 20000, MAX_SALVAGED_SIZE = FILE_MAX_SIZE, MAX_LEFT_OUT = 10000, MAX_NAMED = 5 };

struct salvage {
    struct trust_record *record;
    const struct trust_policy *in_force;
    const struct trust_file_options *options;
    struct text *notice;
    size_t left_out;
};

void trust_record_free(struct trust_record *record)
{
    text_free(&record->file);
    for (enum restriction kind = 0; kind < RESTRICTION_KINDS; kind++) {
        strings_free(&record->salvaged[kind].texts);
        strings_free(&record->salvaged[kind].places);
    }
    record->salvaged_count = record->salvaged_size = 0;
}

/* A new string, by which an entry is recognised however it is indented. */
static char *without_space(const char *value)
{
    const char *end = json_text_end(value);
    char *compact = memory_new((size_t)(end - value) + 1, 1);
    for (char *out = compact; value < end;) {
        size_t length = *value == '"' ? (size_t)(json_text_end(value) - value) : 1;
        if (!strchr(" \t\r\n", *value))
            out = mempcpy(out, value, length);
        value += length;
    }
    return compact;
}

static void leave_out(struct salvage *salvage, const char *place, const char *why)
{
    if (++salvage->left_out <= MAX_NAMED)
        text_add_format(salvage->notice, "%s%s%s", salvage->left_out == 1 ? "not in force: " : ", ", place,
                        why);
    else if (salvage->left_out == MAX_NAMED + 1)
        text_add(salvage->notice, " and more");
}

/* Each is judged alone, against the issuers in force. No part of an unsound entry is used: with a mistyped
 * key it could match far more than was meant. */
static bool take_entry(struct salvage *salvage, enum restriction kind, char *entry, size_t number)
{
    struct trust_record *record = salvage->record;
    OWNED_STRING place = string_format("%s[%zu]", restriction_key(kind), number);
    bool fits =
        record->salvaged_count < MAX_SALVAGED && record->salvaged_size + strlen(entry) <= MAX_SALVAGED_SIZE;
    if (!fits || !trust_file_accepts_entry(salvage->in_force, salvage->options, kind, entry)) {
        leave_out(salvage, place, fits ? "" : " (no room until a file loads)");
        return false;
    }
    strings_add(&record->salvaged[kind].texts, entry);
    strings_add(&record->salvaged[kind].places, place);
    record->salvaged_count++;
    record->salvaged_size += strlen(entry);
    return true;
}

static void take_entries(struct salvage *salvage, enum restriction kind, const struct text *text)
{
    OWNED_STRINGS known = { 0 };
    OWNED_STRING_INDEX index = { 0 };
    const char *good = member_named(json_text_token(salvage->record->file.data), restriction_key(kind));
    for (const char *each = good ? json_text_first(good) : NULL; each; each = json_text_next(each))
        strings_take(&known, without_space(each));
    strings_add_all(&known, &salvage->record->salvaged[kind].texts);
    for (size_t i = 0; i < known.count; i++)
        string_index_add(&index, known.items, i);

    /* From every list with that key, since a rejected file may repeat it. */
    size_t limit = salvage->left_out + MAX_LEFT_OUT; /* the other kind must not use it up */
    for (const char *key = json_text_first(json_text_token(text->data)), *list; key;
         key = json_text_next(list)) {
        list = json_text_next(key);
        OWNED_STRING name = json_text_copy(key);
        if (!same_string(name, restriction_key(kind)) || !json_text_is(list, '['))
            continue;
        const char *each = json_text_first(list);
        for (size_t i = 0; each && salvage->left_out < limit; i++, each = json_text_next(each)) {
            OWNED_STRING entry = without_space(each);
            if (string_index_find(&index, known.items, entry) == SIZE_MAX &&
                take_entry(salvage, kind, entry, i))
                strings_add_new(&known, &index, entry);
        }
    }
}

size_t trust_salvage(struct trust_record *record, const struct trust_policy *in_force,
                     const struct text *text, const struct trust_file_options *options, struct text *notice)
{
    struct error unused;
    if (!json_scan(&(struct json_scan){ .max_values = SIZE_MAX }, text, &unused))
        return 0;
    size_t before = record->salvaged_count;
    struct salvage salvage = { record, in_force, options, notice, 0 };
    for (enum restriction kind = 0; kind < RESTRICTION_KINDS; kind++)
        take_entries(&salvage, kind, text);
    return record->salvaged_count - before;
}
