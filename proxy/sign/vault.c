#include "sign/vault.h"

struct vault {
    struct vault_http *http;
    struct vault_token *tokens;
};

struct call {
    struct vault *vault;
    struct vault_request request;
    bool denial_is_answer;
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

void vault_call_if_allowed(struct vault *vault, const struct vault_request *request, vault_done *done,
                           void *arg)
{
    start_call(vault, request, true, done, arg);
}

void vault_doubt_token(struct vault *vault)
{
    struct vault_reply why;
    vault->tokens->refused(vault->tokens, vault->tokens->get(vault->tokens, &why), false);
}

struct vault *vault_new(struct supervisor *supervisor, const struct vault_options *options,
                        struct error *error)
{
    struct vault_http *http = vault_http_new(supervisor, &options->http, error);
    if (!http)
        return NULL;
    struct vault *vault = memory_new(1, sizeof *vault);
    vault->http = http;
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
