/* Reads TOKEN_FILES. */
#pragma once

#include "files/token_files.h"

enum { MAX_TOKEN_FILES = 32, USUAL_FILE_MODE = 0600 };

/* It starts zeroed. */
struct token_file_list {
    struct token_file_options items[MAX_TOKEN_FILES];
    size_t count;
};

#define OWNED_TOKEN_FILE_LIST CLEANUP(token_file_list_free) struct token_file_list

MUST_CHECK bool token_file_list_parse(const char *json, struct token_file_list *out, struct error *error);
MUST_CHECK bool expect_token_files(const char *json, struct error *error);
void token_file_list_free(struct token_file_list *list);
