#include "probes/probe.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "probes/backoff.h"

enum { TRY_TIMEOUT_MS = 3000, MAX_ANSWER_MIB = 4 };

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static size_t keep_start(char *data, size_t size, size_t count, void *answer)
{
    if (ftell(answer) <= MAX_ANSWER_MIB << 20)
        (void)fwrite(data, size, count, answer);
    return size * count;
}

static bool ask(const struct probe_options *options, int64_t timeout_ms, FILE *answer)
{
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, options->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_start);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, answer);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, options->own_listener ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, options->own_listener ? 0L : 2L);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);

    if (code != CURLE_OK) {
        rewind(answer);
        (void)fprintf(answer, "%s: %s", options->url, curl_easy_strerror(code));
    } else if (ftell(answer) == 0) {
        (void)fprintf(answer, "%s: HTTP %ld", options->url, status);
    } else if (ftell(answer) > MAX_ANSWER_MIB << 20) {
        (void)fprintf(answer, "\n(only the first %d MiB are shown)", MAX_ANSWER_MIB);
    }
    (void)fputc('\0', answer);
    return code == CURLE_OK && status == 200;
}

bool probe_run(const struct probe_options *options, FILE *out)
{
    int64_t deadline = options->timeout_ms ? now_ms() + options->timeout_ms : INT64_MAX;
    static const struct backoff backoff = { .initial_ms = 50, .max_ms = 250 };
    unsigned failures = 0;
    char *shown = NULL;
    bool ok = false;
    for (int64_t left = deadline - now_ms(); left > 0; left = deadline - now_ms()) {
        char *text = NULL;
        size_t size = 0;
        FILE *answer = open_memstream(&text, &size);
        if (!answer)
            abort();
        ok = ask(options, options->wait && left > TRY_TIMEOUT_MS ? TRY_TIMEOUT_MS : left, answer);
        if (fclose(answer) != 0)
            abort();
        if (!shown || strcmp(text, shown) != 0) {
            (void)fprintf(out, *text && text[strlen(text) - 1] == '\n' ? "%s" : "%s\n", text);
            (void)fflush(out);
        }
        free(shown);
        shown = text;
        if (ok || !options->wait)
            break;
        nanosleep(&(struct timespec){ .tv_nsec = backoff_delay(&backoff, ++failures, 0) * 1000000 }, NULL);
    }
    free(shown);
    return ok;
}
