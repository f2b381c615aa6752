#include "probes/probe.h"

#include <curl/curl.h>
#include <string.h>
#include <time.h>

enum { TRY_TIMEOUT_MS = 3000, PAUSE_MS = 250, ANSWER_SIZE = 4096 };

struct answer {
    char text[ANSWER_SIZE];
    size_t length;
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static size_t keep_start(char *data, size_t size, size_t count, void *arg)
{
    struct answer *answer = arg;
    size_t room = sizeof answer->text - 1 - answer->length;
    size_t kept = size * count < room ? size * count : room;
    memcpy(answer->text + answer->length, data, kept);
    answer->length += kept;
    return size * count;
}

static bool ask(const struct probe_options *options, int64_t timeout_ms, struct answer *answer)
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

    if (code != CURLE_OK)
        (void)snprintf(answer->text, sizeof answer->text, "%s: %s", options->url, curl_easy_strerror(code));
    else if (answer->length == 0)
        (void)snprintf(answer->text, sizeof answer->text, "%s: HTTP %ld", options->url, status);
    else if (answer->text[answer->length - 1] == '\n')
        answer->text[answer->length - 1] = '\0';
    return code == CURLE_OK && status == 200;
}

bool probe_run(const struct probe_options *options, FILE *out)
{
    int64_t deadline = options->timeout_ms ? now_ms() + options->timeout_ms : INT64_MAX;
    struct answer shown = { 0 };
    for (int64_t left = deadline - now_ms(); left > 0; left = deadline - now_ms()) {
        struct answer answer = { 0 };
        bool ok = ask(options, options->wait && left > TRY_TIMEOUT_MS ? TRY_TIMEOUT_MS : left, &answer);
        if (strcmp(answer.text, shown.text) != 0) {
            (void)fprintf(out, "%s\n", answer.text);
            (void)fflush(out);
            shown = answer;
        }
        if (ok || !options->wait)
            return ok;
        nanosleep(&(struct timespec){ .tv_nsec = PAUSE_MS * 1000000L }, NULL);
    }
    return false;
}
