#include "sign/vault.h"

#include "base/json_write.h"

struct vault {
    struct vault_http *http;
    struct vault_token *tokens;
    bool needs_update;
};

struct call {
    struct vault *vault;
    struct vault_request request;
    bool denial_is_answer; /* a plain 403 says nothing against the token */
    bool retried;
    unsigned waits;
    char *token; /* the one that was sent */
    struct dependency_waiter waiter;
    vault_done *done;
    void *arg;
};

static void send_call(void *arg);

static void finish(struct call *call, const struct vault_reply *reply)
{
    call->done(reply, call->arg);
    memory_free(call->token);
    memory_free(call);
}

static void on_reply(const struct vault_reply *reply, void *arg)
{
    struct call *call = arg;
    struct vault_token *tokens = call->vault->tokens;
    bool dead = reply->problem == VAULT_DEAD_TOKEN;
    bool suspect = dead || (reply->problem == VAULT_DENIED && !call->denial_is_answer);
    if (suspect && !call->retried && tokens->refused(tokens, call->token, dead)) {
        call->retried = true;
        call->waits = 0;
        send_call(call);
    } else {
        finish(call, reply);
    }
}

static bool await_login(struct call *call)
{
    struct driver *login = call->vault->tokens->driver;
    call->waiter =
        (struct dependency_waiter){ .wake = send_call, .arg = call, .deadline = call->request.deadline };
    return login && call->waits++ == 0 && driver_await(login, &call->waiter);
}

static void send_call(void *arg)
{
    struct call *call = arg;
    struct vault_token *tokens = call->vault->tokens;
    struct vault_reply why;
    const char *token = tokens->get(tokens, &why);
    if ((!token || same_string(token, call->token)) && await_login(call))
        return;
    if (!token) {
        finish(call, &why);
        return;
    }
    memory_free(call->token);
    call->token = string_copy(token);
    vault_http_send(call->vault->http, &call->request, token, on_reply, call);
}

static void start_call(struct vault *vault, const struct vault_request *request, bool denial_is_answer,
                       vault_done *done, void *arg)
{
    struct call *call = memory_new(1, sizeof *call);
    *call = (struct call){
        .vault = vault, .request = *request, .denial_is_answer = denial_is_answer, .done = done, .arg = arg
    };
    send_call(call);
}

void vault_call(struct vault *vault, const struct vault_request *request, vault_done *done, void *arg)
{
    start_call(vault, request, false, done, arg);
}

struct inquiry {
    struct vault *vault;
    struct strings paths;
    struct text body;
    vault_capabilities_done *done;
    void *arg;
};

static bool is_denied(const struct vault *vault, json_object *answer, const char *path)
{
    json_object *data = json_has(answer, "data") ? json_member(answer, "data") : answer;
    OWNED_STRINGS allowed = { 0 };
    if (!json_strings(json_member(data, json_has(data, path) ? path : "capabilities"), &allowed))
        return false;
    return !strings_contain(&allowed, "update") && !strings_contain(&allowed, "root") &&
           (vault->needs_update || !strings_contain(&allowed, "create"));
}

static void on_capabilities(const struct vault_reply *reply, void *arg)
{
    static const struct vault_reply untold = { .problem = VAULT_FINE };
    struct inquiry *inquiry = arg;
    OWNED_STRINGS denied = { 0 };
    for (size_t i = 0; i < inquiry->paths.count; i++)
        if (is_denied(inquiry->vault, reply->json, inquiry->paths.items[i]))
            strings_add(&denied, inquiry->paths.items[i]);
    if (denied.count > 0 && denied.count == inquiry->paths.count) { /* the next token may be better */
        struct vault_token *tokens = inquiry->vault->tokens;
        struct vault_reply why;
        tokens->refused(tokens, tokens->get(tokens, &why), false);
    }
    bool may_not_ask = reply->problem == VAULT_DENIED || reply->problem == VAULT_NOT_FOUND;
    inquiry->done(may_not_ask ? &untold : reply, &denied, inquiry->arg);
    strings_free(&inquiry->paths);
    text_free(&inquiry->body);
    memory_free(inquiry);
}

void vault_ask_capabilities(struct vault *vault, const struct strings *paths, int64_t deadline,
                            vault_capabilities_done *done, void *arg)
{
    struct inquiry *inquiry = memory_new(1, sizeof *inquiry);
    *inquiry = (struct inquiry){ .vault = vault, .done = done, .arg = arg };
    strings_add_all(&inquiry->paths, paths);
    text_add(&inquiry->body, "{");
    json_write_list_member(&inquiry->body, "paths", paths);
    text_add(&inquiry->body, "}");
    struct vault_request request = { "POST", "sys/capabilities-self", inquiry->body.data, deadline };
    start_call(vault, &request, true, on_capabilities, inquiry);
}

void vault_explain_denial(const char *path, struct error *error)
{
    error_set(error, "the Vault policy does not allow signing (deny on %s); grant \"update\" on that path",
              path);
}

struct vault *vault_new(struct supervisor *supervisor, const struct vault_options *options,
                        struct error *error)
{
    struct vault_http *http = vault_http_new(supervisor, &options->http, error);
    if (!http)
        return NULL;
    struct vault *vault = memory_new(1, sizeof *vault);
    vault->http = http;
    vault->needs_update = options->needs_update;
    vault->tokens = options->login.role ? vault_login_new(supervisor, http, &options->login)
                                        : vault_token_file_new(supervisor->watcher, options->token_file);
    return vault;
}

void vault_free(struct vault *vault)
{
    if (vault->tokens->driver)
        driver_stop(vault->tokens->driver);
    vault_http_close(vault->http);
    vault->tokens->free(vault->tokens);
    vault_http_free(vault->http);
    memory_free(vault);
}
