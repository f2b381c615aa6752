#include "files/token_files.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "jose/jwt.h"
#include "policy/ancestors.h"

enum {
    LEAST_RENEWAL_MS = 200,
    USUAL_LIFE_MS = 5 * 60 * 1000, /* of a token that does not say */
};

enum file_state {
    FILE_RESTING,
    FILE_PARKED,  /* its attempt waits for the first attempt of something that it needs */
    FILE_BLOCKED, /* its last attempt failed, as something that it needs is failing */
    FILE_ISSUING,
};

/* A token, and the form that it has in the file. */
struct edition {
    struct text contents;
    char *token;
    char *jti; /* may be NULL */
    struct instant made_at;
    int64_t life_ms;
    int64_t renewal_ms; /* its age when it is due */
};

struct token_file {
    struct requester requester;
    struct token_files *files;
    struct token_file_options options;
    struct dependency *dependency;
    struct dependency *source;
    uint64_t source_version; /* when we last asked it */
    enum file_state state;
    struct instant asked_at;

    struct edition next;   /* it waits for its audit line */
    struct edition latest; /* kept so that the file can be put back while the source is down */
    bool unwritten;        /* attempts are trying to write the latest */
    char *token_on_disk;
    bool dead;   /* that token; a clock that is put right, say, revives it */
    bool judged; /* that token, in the loop's epoch `judged_in` */
    uint64_t judged_in;
    struct stat written;
    STAILQ_ENTRY(token_file) link;
};

struct token_files {
    struct issuance *issuance;
    struct backoff backoff;
    struct issuance_route route;
    struct subscriber subscriber;
    struct periodic inspection;
    STAILQ_HEAD(, token_file) all;
};

static void edition_free(struct edition *edition)
{
    text_free(&edition->contents);
    string_release(&edition->token);
    string_release(&edition->jti);
}

static int64_t age_ms(const struct edition *edition)
{
    return instant_elapsed_ms(edition->made_at, instant_now());
}

/* Why a token of ours is refused though it has not expired, or NULL. Of other tokens we cannot tell. */
static const char *cause_of_death(const struct issuance *issuance, const char *token)
{
    OWNED_JWT jwt = { 0 };
    struct error unused;
    if (!issuance->defaults.takes_claims || !jwt_parse(token, &jwt, &unused))
        return NULL;
    size_t steps = 0;
    if (issuance->trust && ancestors_find_revocation(issuance->trust->policy, jwt.claims, &steps))
        return "its token has been revoked";
    if (jwt_check_signature(&jwt, &issuance->signer->keys, &unused) != SIGNATURE_GOOD)
        return "the key that signed its token has been withdrawn";
    int64_t issued_at = 0;
    if (json_seconds(json_member(jwt.claims, "iat"), &issued_at) &&
        issued_at > clock_unix_seconds() + JWT_LEEWAY_S)
        return "its token is not valid yet, as the clock has been set back";
    return NULL;
}

/* A signer that holds the token renews it, and the file follows. Each success of its source is a renewal. */
static uint64_t source_version(const struct token_file *file)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every file has a source */
    return file->files->issuance->defaults.takes_request ? file->source->outcomes[OUTCOME_OK] : 0;
}

/* The file is unready from the death of its token until that revives, or another is written. */
static void judge(struct token_file *file)
{
    const struct issuance *issuance = file->files->issuance;
    if (!file->token_on_disk || (file->judged && file->judged_in == issuance->loop->epoch))
        return;
    file->judged = true;
    file->judged_in = issuance->loop->epoch;
    const char *cause = cause_of_death(issuance, file->token_on_disk);
    int64_t left_ms = file->latest.life_ms - age_ms(&file->latest);
    bool dead = cause || (file->dead && (file->unwritten || left_ms <= 0));
    if (dead == file->dead)
        return;
    file->dead = dead;
    dependency_observe(file->dependency,
                       &(struct attempt_result){ .outcome = dead ? OUTCOME_TRANSIENT : OUTCOME_OK,
                                                 .error = cause,
                                                 .valid_ms = left_ms,
                                                 .invalidates = dead });
    dependency_hurry(file->dependency, 0);
}

/* Writing */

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
    unsigned flags = file->dependency->machine.resolved ? REPLACE_DIRECTORY : 0;
    if (file_replace(path, contents, file->options.mode, flags, &file->written, error))
        return OUTCOME_OK;
    return errno == EMFILE || errno == ENFILE ? OUTCOME_TRANSIENT : OUTCOME_PERMANENT;
}

static enum outcome write_latest(struct token_file *file, struct error *error)
{
    enum outcome outcome = write_file(file, &file->latest.contents, error);
    if (outcome == OUTCOME_OK && file->options.path) {
        string_release(&file->token_on_disk);
        file->token_on_disk = string_copy(file->latest.token);
        file->judged = false;
    }
    return outcome;
}

/* Whether anyone has had a token from us, in a file or in another way. */
static bool has_supplied(const struct token_files *files)
{
    const struct token_file *file;
    STAILQ_FOREACH(file, &files->all, link)
        if (file->dependency->machine.resolved)
            return true;
    const struct issuance_route *route;
    STAILQ_FOREACH(route, &files->issuance->routes, link)
        if (route != &files->route && route->issued > 0)
            return true;
    return false;
}

static void end_attempt(struct token_file *file, enum outcome outcome, const char *error)
{
    int64_t age = age_ms(&file->latest);
    struct attempt_result result = { .outcome = outcome, .error = error };
    result.refresh_ms =
        file->options.path ? MAX(file->latest.renewal_ms - age, LEAST_RENEWAL_MS) : DEPENDENCY_NEVER;
    result.valid_ms = MAX(file->latest.life_ms - age, 1);
    if (outcome == OUTCOME_PERMANENT && has_supplied(file->files)) /* an exit would cut the others off */
        result.outcome = OUTCOME_FIXABLE;
    dependency_finish(file->dependency, &result);
}

static void deliver(struct token_file *file)
{
    struct error error = { "" };
    enum outcome outcome = write_latest(file, &error);
    file->unwritten = outcome != OUTCOME_OK;
    file->dead &= file->unwritten;
    end_attempt(file, outcome, error.text);
}

/* The directory is shared with the application. */
static void inspect_files(void *arg)
{
    struct token_files *files = arg;
    struct token_file *file;
    STAILQ_FOREACH(file, &files->all, link) {
        const char *path = file->options.path;
        judge(file);
        if (!path || !file->dependency->machine.resolved ||
            file_is_intact(path, &file->written, file->unwritten ? NULL : &file->latest.contents))
            continue;
        struct error error;
        if (write_latest(file, &error) == OUTCOME_OK) {
            LOG(LOG_LEVEL_WARN, "token file restored, as something had changed or removed it",
                LOG_STRING("route", files->route.name), LOG_STRING("file", path),
                LOG_STRING("jti", file->latest.jti));
            if (file->unwritten)
                dependency_hurry(file->dependency, 0);
        } else if (dependency_usable(file->dependency) || !file->unwritten) {
            file->unwritten = true;
            dependency_observe(file->dependency, &(struct attempt_result){ .outcome = OUTCOME_FIXABLE,
                                                                           .error = error.text,
                                                                           .invalidates = true });
        }
    }
}

/* Asking for the token */

static bool read_request(struct requester *requester, struct token_request *request, struct refusal *refusal)
{
    (void)refusal;
    const struct token_request *wanted = &((struct token_file *)requester)->options.request;
    strings_add_all(&request->scopes, &wanted->scopes);
    strings_add_all(&request->audiences, &wanted->audiences);
    return true;
}

/* The operator asked for it. */
static bool admit_anonymous(struct requester *requester, struct refusal *refusal)
{
    (void)requester, (void)refusal;
    return true;
}

/* To wait for a dependency would force an attempt. */
static bool may_wait(struct requester *requester, enum wait wait)
{
    (void)requester;
    return wait != WAIT_FOR_DEPENDENCY;
}

static void format(struct requester *requester, const struct minted *minted, struct text *answer)
{
    struct token_file *file = (struct token_file *)requester;
    const struct claims *claims = minted->claims;
    struct edition *next = &file->next;
    next->token = string_copy(minted->token);
    next->jti = string_copy(claims->jti);
    next->made_at = minted->life_ms ? instant_now() : file->asked_at;
    int64_t now = next->made_at.unix_ms;
    int64_t expires_at = claims->expires_at ? claims->expires_at : (now + USUAL_LIFE_MS) / 1000;
    next->life_ms = minted->life_ms ? minted->life_ms : expires_at * 1000 - now;
    /* The signer has dated it just now, by a clock that may not be ours. */
    if (!minted->life_ms && claims->issued_at > 0 && claims->expires_at > claims->issued_at) {
        next->life_ms = expires_at * 1000 - signer_time_ms(claims->issued_at, now);
        expires_at = (now + next->life_ms) / 1000;
    }
    token_format_write(file->options.format, minted->token, expires_at, answer);
}

static enum outcome outcome_of(enum refusal_reason reason, bool from_settings)
{
    if (reason == REFUSAL_NOT_READY || reason == REFUSAL_OVERLOADED || reason == REFUSAL_SIGNER_UNAVAILABLE)
        return OUTCOME_TRANSIENT;
    return from_settings && (reason == REFUSAL_AUDIENCE || reason == REFUSAL_TOO_LARGE) ? OUTCOME_PERMANENT
                                                                                        : OUTCOME_FIXABLE;
}

static void finish(struct requester *requester, const struct text *answer, const struct refusal *refusal)
{
    struct token_file *file = (struct token_file *)requester;
    const struct issuance *issuance = file->files->issuance;
    file->state = FILE_RESTING;
    if (!answer || age_ms(&file->next) >= file->next.life_ms) {
        edition_free(&file->next);
        if (answer)
            end_attempt(file, OUTCOME_FIXABLE,
                        "the token has already expired; check the clocks and its lifetime");
        else
            end_attempt(file, outcome_of(refusal->reason, issuance->defaults.takes_claims),
                        refusal->error.text);
        return;
    }
    struct edition *latest = &file->latest;
    edition_free(latest);
    *latest = file->next;
    file->next = (struct edition){ 0 };
    text_add(&latest->contents, answer->data);
    latest->renewal_ms =
        issuance->defaults.takes_request ? latest->life_ms : with_jitter(latest->life_ms / 2);
    deliver(file);
}

/* What it needs and lacks, or NULL. */
static const struct dependency *obstacle_of(const struct token_file *file)
{
    const struct dependency *awaited = issuance_awaited(file->files->issuance);
    return awaited ? awaited : dependency_usable(file->source) ? NULL : file->source;
}

static void proceed(struct token_file *file)
{
    const struct dependency *obstacle = obstacle_of(file);
    file->state = !obstacle ? FILE_ISSUING : obstacle->machine.failing ? FILE_BLOCKED : FILE_PARKED;
    if (file->state == FILE_BLOCKED) {
        struct error error;
        error_set(&error, "waiting for %s: %s", obstacle->name, dependency_cause(obstacle));
        end_attempt(file, OUTCOME_TRANSIENT, error.text);
    } else if (file->state == FILE_ISSUING) {
        file->source_version = source_version(file);
        file->asked_at = instant_now();
        issuance_start(file->files->issuance, &file->requester);
    }
}

/* A path that is wrong is said at once, though the signer may take long. Returns whether to go on. */
static bool prepare(struct token_file *file)
{
    bool only_checking = file->dependency->loop->single_attempt;
    if (file->options.path && !only_checking)
        file_tidy(file->options.path, file->options.mode);
    struct error error = { "" };
    enum outcome outcome = write_file(file, NULL, &error);
    if (outcome == OUTCOME_OK && !only_checking)
        return true;
    dependency_finish(file->dependency, &(struct attempt_result){ .outcome = outcome, .error = error.text });
    return false;
}

static void attempt(void *arg)
{
    struct token_file *file = arg;
    if (file->dependency->machine.attempts == 1 && !prepare(file))
        return;
    if (file->unwritten && age_ms(&file->latest) < file->latest.renewal_ms &&
        file->source_version == source_version(file) &&
        !cause_of_death(file->files->issuance, file->latest.token))
        deliver(file);
    else
        proceed(file);
}

static void on_change(void *arg)
{
    struct token_files *files = arg;
    struct token_file *file;
    STAILQ_FOREACH(file, &files->all, link) {
        judge(file);
        bool outdated = file->state == FILE_RESTING && file->dependency->machine.attempts > 0 &&
                        file->options.path && file->source_version != source_version(file);
        if (file->state == FILE_PARKED)
            proceed(file);
        else if ((file->state == FILE_BLOCKED || outdated) && !obstacle_of(file))
            dependency_hurry(file->dependency, 0);
    }
}

static void describe(void *arg, struct text *found, struct strings *notes)
{
    (void)arg, (void)notes;
    text_add(found, "it can be written");
}

struct token_files *token_files_new(struct issuance *issuance, struct backoff backoff)
{
    struct token_files *files = memory_new(1, sizeof *files);
    *files = (struct token_files){ .issuance = issuance, .backoff = backoff };
    STAILQ_INIT(&files->all);
    struct loop *loop = issuance->loop;
    files->subscriber = (struct subscriber){ .on_change = on_change, .arg = files };
    loop_subscribe(loop, &files->subscriber);
    if (!loop->single_attempt)
        periodic_start(&loop->ticker, &files->inspection, TICKS_A_SECOND, inspect_files, files);
    return files;
}

bool token_files_add(struct token_files *files, struct token_file_options *options,
                     const struct strings *known_audiences, struct error *error)
{
    static const struct requester_hooks hooks = { .read = read_request,
                                                  .admit_anonymous = admit_anonymous,
                                                  .may_wait = may_wait,
                                                  .format = format,
                                                  .finish = finish };
    struct refusal refusal = { 0 };
    struct dependency *source =
        issuance_source(files->issuance, &options->request, known_audiences, &refusal);
    if (!source) {
        token_file_options_free(options);
        return fail(error, "%s", refusal.error.text);
    }
    if (STAILQ_EMPTY(&files->all)) {
        files->route.name = options->path ? "file" : "command";
        issuance_add_route(files->issuance, &files->route);
    }
    struct token_file *file = memory_new(1, sizeof *file);
    *file =
        (struct token_file){ .requester = { .hooks = &hooks, .route = &files->route, .file = options->path },
                             .files = files,
                             .options = *options,
                             .source = source };
    *options = (struct token_file_options){ 0 };
    struct dependency_options dependency = { .kind = KIND_FILE,
                                             .name =
                                                 file->options.path ? file->options.path : "standard output",
                                             .gates_readiness = true,
                                             .policy = policy_for_lease(files->backoff),
                                             .attempt = attempt,
                                             .describe = describe,
                                             .arg = file };
    file->dependency = dependency_new(files->issuance->loop, &dependency);
    STAILQ_INSERT_TAIL(&files->all, file, link);
    return true;
}

bool token_files_written(const struct token_files *files)
{
    const struct token_file *file;
    STAILQ_FOREACH(file, &files->all, link)
        if (!file->dependency->machine.resolved)
            return false;
    return true;
}

void token_files_stop(struct token_files *files)
{
    if (!files)
        return;
    loop_unsubscribe(&files->subscriber);
    periodic_stop(&files->inspection);
    struct token_file *file;
    STAILQ_FOREACH(file, &files->all, link)
        dependency_stop(file->dependency);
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
        dependency_free(file->dependency);
        token_file_options_free(&file->options);
        edition_free(&file->next);
        edition_free(&file->latest);
        memory_free(file->token_on_disk);
        memory_free(file);
    }
    memory_free(files);
}
