#include "vault/client.h"

struct vault {
    struct vault_http *http;
    struct vault_token *tokens;
};

struct vault_job {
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

struct vault *vault_new(struct loop *loop, const struct vault_options *options, struct error *error)
{
    struct vault_http *http = vault_http_new(loop, &options->http, error);
    if (!http)
        return NULL;
    struct vault *vault = memory_new(1, sizeof *vault);
    vault->http = http;
    vault->tokens = options->login.role ? vault_login_new(loop, http, &options->login)
                    : options->token    ? vault_token_fixed_new(options->token)
                                        : vault_token_file_new(loop->watcher, options->token_file);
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
