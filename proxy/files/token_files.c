#include "files/token_files.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "issuance/kept_token.h"

struct token_file {
    struct token_file_options options;
    struct kept_token *kept;
    struct text contents; /* the latest token, in the form that it has in the file */
    struct stat written;
    STAILQ_ENTRY(token_file) link;
};

struct token_files {
    struct issuance *issuance;
    struct backoff backoff;
    struct issuance_route route;
    struct periodic inspection;
    STAILQ_HEAD(, token_file) all;
};

/* Without `contents`, it only tries whether it could. */
static enum outcome write_file(struct token_file *file, const struct text *contents, struct error *error)
{
    const char *path = file->options.path;
    if (!path) {
        bool ok =
            !contents || (printf(file->options.format == FORMAT_RAW ? "%s\n" : "%s", contents->data) > 0 &&
                          fflush(stdout) == 0);
        if (!ok)
            error_set(error, "cannot write to standard output: %s", strerror(errno));
        return ok ? OUTCOME_OK : OUTCOME_PERMANENT;
    }
    /* Before the first write, a directory there is more likely a typo in the path than tampering. */
    unsigned flags = file->kept->dependency->machine.resolved ? REPLACE_DIRECTORY : 0;
    if (file_replace(path, contents, file->options.mode, flags, &file->written, error))
        return OUTCOME_OK;
    return errno == EMFILE || errno == ENFILE ? OUTCOME_TRANSIENT : OUTCOME_PERMANENT;
}

static enum outcome prepare(void *arg, struct error *error)
{
    struct token_file *file = arg;
    if (file->options.path && !file->kept->dependency->loop->single_attempt)
        file_tidy(file->options.path, file->options.mode);
    return write_file(file, NULL, error);
}

static enum outcome deliver(void *arg, const struct edition *edition, struct error *error)
{
    struct token_file *file = arg;
    text_free(&file->contents);
    token_format_write(file->options.format, edition->token, edition->expires_at, &file->contents);
    return write_file(file, &file->contents, error);
}

/* The directory is shared with the application. */
static void inspect_files(void *arg)
{
    struct token_files *files = arg;
    struct token_file *file;
    STAILQ_FOREACH(file, &files->all, link) {
        const char *path = file->options.path;
        struct kept_token *kept = file->kept;
        if (path && kept->dependency->machine.resolved &&
            !file_is_intact(path, &file->written, kept->undelivered ? NULL : &file->contents) &&
            kept_token_deliver_again(kept))
            LOG(LOG_LEVEL_WARN, "token file restored, as something had changed or removed it",
                LOG_STRING("route", files->route.name), LOG_STRING("file", path),
                LOG_STRING("jti", kept->latest.jti));
    }
}

struct token_files *token_files_new(struct issuance *issuance, struct backoff backoff)
{
    struct token_files *files = memory_new(1, sizeof *files);
    *files = (struct token_files){ .issuance = issuance, .backoff = backoff };
    STAILQ_INIT(&files->all);
    struct loop *loop = issuance->loop;
    if (!loop->single_attempt)
        periodic_start(&loop->ticker, &files->inspection, TICKS_A_SECOND, inspect_files, files);
    return files;
}

static void file_free(struct token_file *file)
{
    kept_token_free(file->kept);
    token_file_options_free(&file->options);
    text_free(&file->contents);
    memory_free(file);
}

bool token_files_add(struct token_files *files, struct token_file_options *options,
                     const struct strings *known_audiences, struct error *error)
{
    struct token_file *file = memory_new(1, sizeof *file);
    file->options = *options;
    *options = (struct token_file_options){ 0 };
    const char *path = file->options.path;
    struct token_request *request = &file->options.request;
    request->is_kept_service_token =
        files->issuance->defaults.takes_request && token_request_service(request);
    struct kept_options kept = { .kind = KIND_FILE,
                                 .name = path ? path : "standard output",
                                 .backoff = files->backoff,
                                 .route = &files->route,
                                 .file = path,
                                 .request = request,
                                 .known_audiences = known_audiences,
                                 .need = path && request->is_kept_service_token ? NEED_ANSWER : NEED_TOKEN,
                                 .once = !path,
                                 .prepare = prepare,
                                 .deliver = deliver,
                                 .description = "it can be written",
                                 .arg = file };
    file->kept = kept_token_new(files->issuance, &kept, error);
    if (!file->kept) {
        file_free(file);
        return false;
    }
    if (STAILQ_EMPTY(&files->all)) {
        files->route.name = path ? "file" : "command";
        issuance_add_route(files->issuance, &files->route);
    }
    STAILQ_INSERT_TAIL(&files->all, file, link);
    return true;
}

bool token_files_written(const struct token_files *files)
{
    const struct token_file *file;
    STAILQ_FOREACH(file, &files->all, link)
        if (!kept_token_is_settled(file->kept))
            return false;
    return true;
}

void token_files_stop(struct token_files *files)
{
    if (!files)
        return;
    periodic_stop(&files->inspection);
    struct token_file *file;
    STAILQ_FOREACH(file, &files->all, link)
        kept_token_stop(file->kept);
}

void token_file_options_free(struct token_file_options *options)
{
    string_release(&options->path);
    token_request_free(&options->request);
}

void token_files_free(struct token_files *files)
{
    if (!files)
        return;
    for (struct token_file *file; (file = STAILQ_FIRST(&files->all));) {
        STAILQ_REMOVE_HEAD(&files->all, link);
        file_free(file);
    }
    memory_free(files);
}
