/* Reads the gates of the trust file. */
#include <stdlib.h>

#include "net/url.h"
#include "policy/sections.h"

enum { MAX_GATES = 1000, MAX_NAME_LENGTH = 63 };

/* Gateways append the client's path to the gate's, and another route's 200 would read as an admission. */
static bool covers_another_route(const char *name, const char *own_issuer)
{
    OWNED_STRING issuer_path = own_issuer && url_is_bare(own_issuer) ? url_path(own_issuer) : NULL;
    if (same_string(issuer_path, GATE_PATH))
        return same_string(name, "v1") || same_string(name, "token");
    const char *rest = url_path_skip(url_path_skip(issuer_path, GATE_PATH "/"), name);
    return rest && (!*rest || *rest == '/');
}

static void read_gate(const struct reader *reader, struct gate *gate)
{
    if (reader->options->roles)
        reader_error(reader, NULL, "a gate needs a signer whose keys we know, and the plugin's are Vault's");
    char *name = gate->name = reader_string(reader, "name", REQUIRED);
    if (name &&
        (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")] || strlen(name) > MAX_NAME_LENGTH))
        reader_error(reader, "name", "use up to %d lower-case letters, digits and hyphens", MAX_NAME_LENGTH);
    else if (name && covers_another_route(name, reader->options->own_issuer))
        reader_error(reader, "name",
                     "the path of TOKEN_ISSUER puts other routes below " GATE_PATH "/%s; choose another name",
                     name);
    gate->scopes = reader_strings(reader, "scopes", REQUIRED);
    reader_check_scopes(reader, &(struct granted_list){ .items = gate->scopes });
    gate->audiences = reader_strings(reader, "audiences", OPTIONAL);
}

void read_gates(const struct reader *top)
{
    static const char *const keys[] = { "name", "scopes", "audiences", NULL };
    struct trust_policy *policy = top->policy;
    size_t count = reader_list_length(top, "gates", MAX_GATES);
    struct gate *gates = arena_array(top->arena, count, sizeof *gates);
    struct reader reader = { 0 };
    for (size_t i = 0; i < count; i++) {
        if (!reader_next_object(&reader, top, "gates", i, keys))
            continue;
        struct gate *gate = &gates[policy->gate_count];
        read_gate(&reader, gate);
        for (const struct gate *other = gates; other < gate; other++)
            if (same_string(other->name, gate->name))
                reader_error(&reader, "name", "an earlier gate is named %.80s too", gate->name);
        policy->gate_count += gate->name != NULL;
    }
    if (count > 0)
        qsort(gates, policy->gate_count, sizeof *gates, name_order);
    policy->gates = gates;
}
