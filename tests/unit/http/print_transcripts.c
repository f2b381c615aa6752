/* For the comparison with other parsers: prints the transcript of each file, and then a NUL. */
#include <stdio.h>

#include "transcript.h"

int main(int argc, char **argv)
{
    for (int i = 2; i < argc; i++) {
        OWNED_TEXT stream = { 0 };
        OWNED_TEXT transcript = { 0 };
        FILE *file = must_have(fopen(argv[i], "rb"));
        text_truncate(&stream, fread(text_extend(&stream, HTTP_MAX_HEAD), 1, HTTP_MAX_HEAD, file));
        (void)fclose(file);
        write_transcript(same_string(argv[1], "replies") ? HTTP_REPLY : HTTP_REQUEST, &stream, 0, 7,
                         &transcript);
        printf("%s%c", text_string(&transcript), '\0');
    }
    return 0;
}
