#include "vault/token.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"

struct token_file {
    struct vault_token source;
    const char *path;
    const char *fallback;
    struct watcher *watcher;
    struct watch *watch;
    struct text token;
};

bool vault_vet_credential(const char *text, struct error *error)
{
    text += strspn(text, " \t\r\n");
    if (is_quoted(text))
        return fail(error, IN_QUOTES);
    if (*text != '{')
        return true;
    OWNED_TEXT copy = { 0 };
    text_add(&copy, text);
    OWNED_JSON json = json_parse_object(&copy, NULL, error);
    if ((json_has(json, "token") && json_has(json, "ttl")) || json_member(json, "wrap_info"))
        return fail(error,
                    "is wrapped, and response wrapping is unsupported; remove wrap_ttl from the agent");
    return fail(error, "is JSON, such as an encrypted sink or a whole reply; give the bare token");
}

static bool read_token(const char *path, struct text *out, struct error *error)
{
    if (!file_read(path, FILE_MAX_TOKEN_SIZE, out, error))
        return false;
    if (vault_vet_credential(text_string(out), error))
        return file_take_token(path, out, error);
    error_set(error, "the token in %s %s", path, error->text);
    text_free(out);
    errno = EINVAL;
    return false;
}

bool vault_read_credential(const char *path, struct text *out, struct vault_reply *why)
{
    *why = (struct vault_reply){ .problem = VAULT_UNAVAILABLE };
    if (read_token(path, out, &why->error))
        return true;
    why->outcome = errno == ENOENT || errno == ENODATA ? OUTCOME_TRANSIENT : OUTCOME_FIXABLE;
    return false;
}

static bool read_again(struct token_file *self, struct vault_reply *why)
{
    struct text token = { 0 };
    if (!vault_read_credential(self->path, &token, why))
        return false;
    text_free(&self->token);
    self->token = token;
    return true;
}

static bool on_changed(void *arg, struct error *error)
{
    struct vault_reply why;
    return read_again(arg, &why) || fail(error, "%s", why.error.text);
}

/* The file takes over for good. It is watched only from then on, since until then its absence is no fault. */
static bool uses_fallback(struct token_file *self)
{
    if (self->fallback && self->path && access(self->path, F_OK) == 0) {
        LOG(LOG_LEVEL_WARN, "VAULT_TOKEN is ignored, since the token file has appeared",
            LOG_STRING("file", self->path));
        self->fallback = NULL;
        self->watch = watch_new(self->watcher, self->path, on_changed, self);
    }
    return self->fallback != NULL;
}

static const char *get(struct vault_token *source, struct vault_reply *why)
{
    struct token_file *self = (struct token_file *)source;
    if (uses_fallback(self))
        return self->fallback;
    if (self->token.length > 0 || read_again(self, why))
        return self->token.data;
    error_set(&why->error, "no Vault token yet: %s; check the Vault Agent and VAULT_TOKEN_FILE",
              why->error.text);
    return NULL;
}

static bool refused(struct vault_token *source, const char *token, bool dead)
{
    (void)token, (void)dead;
    struct token_file *self = (struct token_file *)source;
    struct vault_reply why;
    return !uses_fallback(self) && read_again(self, &why);
}

static void free_source(struct vault_token *source)
{
    struct token_file *self = (struct token_file *)source;
    watch_free(self->watch);
    text_free(&self->token);
    memory_free(self);
}

struct vault_token *vault_token_file_new(struct watcher *watcher, const char *path, const char *fallback)
{
    struct token_file *self = memory_new(1, sizeof *self);
    self->source = (struct vault_token){ .get = get, .refused = refused, .free = free_source };
    self->watcher = watcher;
    self->path = path;
    self->fallback = fallback;
    if (!fallback)
        self->watch = watch_new(watcher, path, on_changed, self);
    return &self->source;
}
