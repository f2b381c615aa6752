#include "vault/client.h"

#include "base/json_write.h"

struct vault {
    struct vault_http *http;
    struct vault_token *tokens;
};

struct vault_job {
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

static void finish(struct vault_job *job, const struct vault_reply *reply)
{
    job->done(reply, job->arg);
    memory_free(job->token);
    memory_free(job);
}

static void on_reply(const struct vault_reply *reply, void *arg)
{
    struct vault_job *job = arg;
    struct vault_token *tokens = job->vault->tokens;
    bool dead = reply->problem == VAULT_DEAD_TOKEN;
    bool suspect = dead || (reply->problem == VAULT_DENIED && !job->denial_is_answer);
    if (suspect && !job->retried && tokens->refused(tokens, job->token, dead)) {
        job->retried = true;
        job->waits = 0;
        send_call(job);
    } else {
        finish(job, reply);
    }
}

static bool await_login(struct vault_job *job)
{
    struct dependency *login = job->vault->tokens->dependency;
    job->waiter =
        (struct dependency_waiter){ .wake = send_call, .arg = job, .deadline = job->request.deadline };
    return login && job->waits++ == 0 && dependency_await(login, &job->waiter);
}

static void send_call(void *arg)
{
    struct vault_job *job = arg;
    struct vault_token *tokens = job->vault->tokens;
    struct vault_reply why;
    const char *token = tokens->get(tokens, &why);
    if ((!token || same_string(token, job->token)) && await_login(job))
        return;
    if (!token) {
        finish(job, &why);
        return;
    }
    memory_free(job->token);
    job->token = string_copy(token);
    vault_http_send(job->vault->http, &job->request, token, on_reply, job);
}

static void start_call(struct vault *vault, const struct vault_request *request, bool denial_is_answer,
                       vault_done *done, void *arg)
{
    struct vault_job *job = memory_new(1, sizeof *job);
    *job = (struct vault_job){
        .vault = vault, .request = *request, .denial_is_answer = denial_is_answer, .done = done, .arg = arg
    };
    send_call(job);
}

void vault_call(struct vault *vault, const struct vault_request *request, vault_done *done, void *arg)
{
    start_call(vault, request, false, done, arg);
}

struct vault *vault_new(struct loop *loop, const struct vault_options *options, struct error *error)
{
    struct vault_http *http = vault_http_new(loop, &options->http, error);
    if (!http)
        return NULL;
    struct vault *vault = memory_new(1, sizeof *vault);
    vault->http = http;
    vault->tokens = options->login.role
                        ? vault_login_new(loop, http, &options->login)
                        : vault_token_file_new(loop->watcher, options->token_file, options->token);
    return vault;
}

void vault_free(struct vault *vault)
{
    if (vault->tokens->dependency)
        dependency_stop(vault->tokens->dependency);
    vault_http_close(vault->http);
    vault->tokens->free(vault->tokens);
    vault_http_free(vault->http);
    memory_free(vault);
}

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
    static const struct vault_reply no_answer = { .problem = VAULT_FINE, .outcome = OUTCOME_OK };
    struct inquiry *inquiry = arg;
    OWNED_STRINGS denied = { 0 };
    bool answered = read_denials(inquiry, reply->json, &denied);
    struct vault_token *tokens = inquiry->vault->tokens;
    if (answered && denied.count == inquiry->paths.count) /* the next token may be better */
        tokens->refused(tokens, tokens->get(tokens, &(struct vault_reply){ 0 }), false);
    bool may_not_ask = reply->problem == VAULT_DENIED || reply->problem == VAULT_NOT_FOUND;
    inquiry->done(may_not_ask ? &no_answer : reply, answered ? &denied : NULL, inquiry->arg);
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
    start_call(vault, &request, true, on_capabilities, inquiry);
}

void vault_explain_denial(const char *path, struct error *error)
{
    error_set(error, "the Vault policy does not allow signing (deny on %s); grant \"update\" on that path",
              path);
}
