/* The input is the value of TOKEN_FILES. */
#include "config/token_file_list.h"
#include "fuzz.h"

void fuzz(const struct text *input)
{
    OWNED_TOKEN_FILE_LIST list = { 0 };
    struct error error = { "" };
    if (!token_file_list_parse(input->data, &list, &error)) {
        require_reason(error.text);
        return;
    }
    REQUIRE(list.count >= 1 && list.count <= MAX_TOKEN_FILES);
    for (size_t i = 0; i < list.count; i++) {
        const struct token_file_options *file = &list.items[i];
        REQUIRE(file->path && *file->path); /* none would mean standard output */
        REQUIRE(file->mode <= 0777 && file->format != FORMAT_EXEC_CREDENTIAL);
    }
}
