#include "sign/vault_capabilities.h"

#include "base/json_write.h"

struct inquiry {
    struct vault *vault;
    struct strings paths;
    bool needs_update;
    struct text body;
    vault_capabilities_done *done;
    void *arg;
};

static bool is_denied(const struct inquiry *inquiry, json_object *answer, const char *path)
{
    json_object *data = json_has(answer, "data") ? json_member(answer, "data") : answer;
    OWNED_STRINGS allowed = { 0 };
    if (!json_strings(json_member(data, json_has(data, path) ? path : "capabilities"), &allowed))
        return false;
    return !strings_contain(&allowed, "update") && !strings_contain(&allowed, "root") &&
           (inquiry->needs_update || !strings_contain(&allowed, "create"));
}

static void on_capabilities(const struct vault_reply *reply, void *arg)
{
    static const struct vault_reply untold = { .problem = VAULT_FINE };
    struct inquiry *inquiry = arg;
    OWNED_STRINGS denied = { 0 };
    for (size_t i = 0; i < inquiry->paths.count; i++)
        if (is_denied(inquiry, reply->json, inquiry->paths.items[i]))
            strings_add(&denied, inquiry->paths.items[i]);
    if (denied.count > 0 && denied.count == inquiry->paths.count)
        vault_doubt_token(inquiry->vault);
    bool may_not_ask = reply->problem == VAULT_DENIED || reply->problem == VAULT_NOT_FOUND;
    inquiry->done(may_not_ask ? &untold : reply, &denied, inquiry->arg);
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
