#include "policy/trust_salvage.h"

#include "base/file.h"
#include "policy/rules.h"
#include "policy/trust_sections.h"

enum { MAX_SALVAGED = 20000, MAX_SALVAGED_SIZE = FILE_MAX_SIZE, MAX_LEFT_OUT = 10000, MAX_NAMED = 5 };

static const char *const section_keys[] = { [RESTRICTION_DENY] = "deny", [RESTRICTION_REVOKED] = "revoked" };

/* The work on one kind of entry. */
struct salvage {
    struct trust_record *record;
    const struct trust_policy *in_force;
    const struct trust_file_options *options;
    enum restriction kind;
    struct strings known; /* the texts of those in force */
    struct string_index index;
    struct strings *left_out;
    size_t left_out_before; /* of other kinds, which must not use up the limit of this one */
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

/* So that an entry is recognised however it is indented. */
static void add_without_space(struct text *out, const char *value)
{
    for (const char *end = json_text_end(value), *next; value < end; value = next) {
        next = *value == '"' ? json_text_end(value) : value + 1;
        if (!strchr(" \t\r\n", *value))
            text_add_bytes(out, value, (size_t)(next - value));
    }
}

static void add_known(struct salvage *salvage, const char *entry)
{
    strings_add(&salvage->known, entry);
    string_index_add(&salvage->index, salvage->known.items, salvage->known.count - 1);
}

/* Judged alone, against the issuers in force. No part of an unsound entry is used: with a mistyped key it
 * could match far more than was meant. */
static bool is_sound(const struct salvage *salvage, const struct text *entry, char *place)
{
    struct error unused;
    if (!trust_file_scan(entry, &unused))
        return false;
    struct trust_policy *trial = memory_new(1, sizeof *trial);
    trial->issuers = salvage->in_force->issuers;
    trial->issuer_count = salvage->in_force->issuer_count;
    trial->cluster_names = salvage->in_force->cluster_names;
    trial->cluster = salvage->in_force->cluster;
    trial->follows_cluster = salvage->in_force->follows_cluster;
    trial->claim_names.items = memory_grow(NULL, 0, sizeof *trial->claim_names.items);
    struct salvaged_entries one = { { (char *[]){ entry->data }, 1 }, { &place, 1 } };
    bool sound = trust_append_entries(trial, salvage->options, salvage->kind, &one);
    trust_policy_free(trial);
    return sound;
}

static void take_entry(struct salvage *salvage, const struct text *entry, size_t number)
{
    if (string_index_find(&salvage->index, salvage->known.items, entry->data) != SIZE_MAX)
        return;
    struct trust_record *record = salvage->record;
    OWNED_STRING place = string_format("%s[%zu]", section_keys[salvage->kind], number);
    if (record->salvaged_count == MAX_SALVAGED || record->salvaged_size + entry->length > MAX_SALVAGED_SIZE) {
        strings_take(salvage->left_out, string_join(place, " (no room until a file loads)"));
    } else if (!is_sound(salvage, entry, place)) {
        strings_add(salvage->left_out, place);
    } else {
        add_known(salvage, entry->data);
        strings_add(&record->salvaged[salvage->kind].texts, entry->data);
        strings_add(&record->salvaged[salvage->kind].places, place);
        record->salvaged_count++;
        record->salvaged_size += entry->length;
    }
}

static void note_entry(struct salvage *salvage, const struct text *entry, size_t number)
{
    (void)number;
    add_known(salvage, entry->data);
}

/* In every list with the section's key, since a rejected file may repeat it. */
static void visit_entries(struct salvage *salvage, const struct text *file,
                          void (*visit)(struct salvage *salvage, const struct text *entry, size_t number))
{
    for (const char *key = json_text_first(json_text_token(file->data)), *list; key;
         key = json_text_next(list)) {
        list = json_text_next(key);
        OWNED_STRING name = json_text_copy(key);
        if (!same_string(name, section_keys[salvage->kind]) || !json_text_is(list, '['))
            continue;
        size_t number = 0;
        for (const char *each = json_text_first(list);
             each && salvage->left_out->count - salvage->left_out_before < MAX_LEFT_OUT;
             each = json_text_next(each)) {
            OWNED_TEXT entry = { 0 };
            add_without_space(&entry, each);
            visit(salvage, &entry, number++);
        }
    }
}

static void take_entries(struct salvage *salvage, const struct text *text)
{
    const struct strings *earlier = &salvage->record->salvaged[salvage->kind].texts;
    for (size_t i = 0; i < earlier->count; i++)
        add_known(salvage, earlier->items[i]);
    visit_entries(salvage, &salvage->record->file, note_entry);
    visit_entries(salvage, text, take_entry);
    string_index_free(&salvage->index);
    strings_free(&salvage->known);
}

static void name_left_out(const struct strings *places, struct text *notice)
{
    if (places->count == 0)
        return;
    text_add(notice, "not in force: ");
    size_t named = places->count < MAX_NAMED ? places->count : MAX_NAMED;
    strings_join(&(struct strings){ places->items, named }, ", ", notice);
    text_add(notice, named < places->count ? " and more" : "");
}

struct trust_policy *trust_salvage(struct trust_record *record, const struct trust_policy *in_force,
                                   const struct text *text, const struct trust_file_options *options,
                                   struct text *notice)
{
    struct error unused;
    if (!json_scan(&(struct json_scan){ .max_values = SIZE_MAX }, text, &unused))
        return NULL;
    size_t before = record->salvaged_count;
    OWNED_STRINGS left_out = { 0 };
    for (enum restriction kind = 0; kind < RESTRICTION_KINDS; kind++)
        take_entries(&(struct salvage){ record, in_force, options, kind, .left_out = &left_out,
                                        .left_out_before = left_out.count },
                     text);
    name_left_out(&left_out, notice);
    return record->salvaged_count > before ? trust_record_policy(record, options) : NULL;
}

struct trust_policy *trust_record_policy(const struct trust_record *record,
                                         const struct trust_file_options *options)
{
    struct trust_policy *policy = trust_file_reread(&record->file, options);
    for (enum restriction kind = 0; kind < RESTRICTION_KINDS; kind++)
        (void)trust_append_entries(policy, options, kind, &record->salvaged[kind]); /* each was judged */
    rules_prepare(policy);
    return policy;
}
