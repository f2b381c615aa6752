#include "vault/capabilities.h"

#include "base/json_write.h"

struct inquiry {
    struct vault *vault;
    struct strings paths;
    bool needs_update;
    struct text body;
    vault_capabilities_done *done;
    void *arg;
};

/* False if the answer says nothing of some path. */
static bool read_denials(const struct inquiry *inquiry, json_object *answer, struct strings *denied)
{
    json_object *data = json_has(answer, "data") ? json_member(answer, "data") : answer;
    for (size_t i = 0; i < inquiry->paths.count; i++) {
        const char *path = inquiry->paths.items[i];
        OWNED_STRINGS allowed = { 0 };
        if (!json_strings(json_member(data, json_has(data, path) ? path : "capabilities"), &allowed))
            return false;
        if (!strings_contain(&allowed, "update") && !strings_contain(&allowed, "root") &&
            (inquiry->needs_update || !strings_contain(&allowed, "create")))
            strings_add(denied, path);
    }
    return true;
}

static void on_capabilities(const struct vault_reply *reply, void *arg)
{
    static const struct vault_reply untold = { .problem = VAULT_FINE };
    struct inquiry *inquiry = arg;
    OWNED_STRINGS denied = { 0 };
    bool told = read_denials(inquiry, reply->json, &denied);
    if (told && denied.count == inquiry->paths.count)
        vault_doubt_token(inquiry->vault);
    bool may_not_ask = reply->problem == VAULT_DENIED || reply->problem == VAULT_NOT_FOUND;
    inquiry->done(may_not_ask ? &untold : reply, told ? &denied : NULL, inquiry->arg);
    strings_free(&inquiry->paths);
    text_free(&inquiry->body);
    memory_free(inquiry);
}

void vault_ask_capabilities(struct vault *vault, const struct vault_question *question,
                            vault_capabilities_done *done, void *arg)
{
    struct inquiry *inquiry = memory_new(1, sizeof *inquiry);
    *inquiry =
        (struct inquiry){ .vault = vault, .needs_update = question->needs_update, .done = done, .arg = arg };
    strings_add_all(&inquiry->paths, question->paths);
    text_add(&inquiry->body, "{");
    json_write_list_member(&inquiry->body, "paths", question->paths);
    text_add(&inquiry->body, "}");
    struct vault_request request = { "POST", "sys/capabilities-self", inquiry->body.data,
                                     question->deadline };
    vault_call_if_allowed(vault, &request, on_capabilities, inquiry);
}

void vault_explain_denial(const char *path, struct error *error)
{
    error_set(error, "the Vault policy does not allow signing (deny on %s); grant \"update\" on that path",
              path);
}
