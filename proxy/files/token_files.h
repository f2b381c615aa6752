/* Keeps tokens fresh in files. Each file is where one kept token is delivered. */
#pragma once

#include "files/token_format.h"
#include "issuance/issuance.h"

struct token_file_options {
    char *path; /* NULL for standard output, which is written once */
    enum token_format format;
    mode_t mode;
    struct token_request request;
};

struct token_files;

struct token_files *token_files_new(struct issuance *issuance, struct backoff backoff);

/* Takes over `options`. Fails for a token that the anonymous grant can never give. `known_audiences` are the
 * service's, or empty if those are still to be fetched. */
MUST_CHECK bool token_files_add(struct token_files *files, struct token_file_options *options,
                                const struct strings *known_audiences, struct error *error);

/* Each at least once, but for service tokens that were refused. */
bool token_files_written(const struct token_files *files);

/* Before the signer is freed. A request under way may still end in a write, until token_files_free(). */
void token_files_stop(struct token_files *files);
void token_files_free(struct token_files *files); /* after that */

void token_file_options_free(struct token_file_options *options);
