#include "sign/oauth_credentials.h"

#include <errno.h>

#include "base/file.h"

static bool read_credential(const char *path, const char *setting, bool is_token, struct text *out,
                            struct oauth_failure *failure)
{
    if (!path)
        return true;
    struct error error;
    bool read =
        is_token ? file_read_token(path, out, &error) : file_read(path, FILE_MAX_TOKEN_SIZE, out, &error);
    bool late = !read && (errno == ENOENT || errno == ENODATA);
    text_trim(out);
    if (read && out->length == 0)
        late = !fail(&error, "%s is empty", path);
    else if (read && is_token && is_quoted(out->data))
        error_set(&error, "the token in %s " IN_QUOTES, path);
    else if (read)
        return true;
    *failure = (struct oauth_failure){ .outcome = late ? OUTCOME_TRANSIENT : OUTCOME_FIXABLE,
                                       .status = MINT_UNAVAILABLE };
    return fail(&failure->error, "%s; check %s and what writes it", error.text, setting);
}

bool oauth_credentials_read(const struct oauth_options *options, struct text *identity, struct text *secret,
                            struct oauth_failure *failure)
{
    return read_credential(options->identity_file, "OAUTH_IDENTITY_FILE", true, identity, failure) &&
           read_credential(options->secret_file, "OAUTH_CLIENT_SECRET_FILE", false, secret, failure);
}

void oauth_credentials_name(const struct oauth_options *options, struct error *error)
{
    if (options->identity_file)
        error_set(error, "%s; check the issuer and audience of OAUTH_IDENTITY_FILE", error->text);
    if (options->secret_file)
        error_set(error,
                  "%s; check OAUTH_CLIENT_ID and OAUTH_CLIENT_SECRET_FILE, or try OAUTH_CLIENT_AUTH=%s",
                  error->text, options->auth == OAUTH_BASIC ? "post" : "basic");
    else if (options->client_id)
        error_set(error, "%s; check OAUTH_CLIENT_ID", error->text);
}
