/* The short values of settings and replies: durations, timestamps, addresses, URLs and Vault paths. */
#include <strings.h>

#include "base/clock.h"
#include "fuzz.h"
#include "net/address.h"
#include "net/url.h"

static void check_duration(const char *text)
{
    int64_t ms = -1;
    if (!duration_read(text, &ms, &(struct error){ 0 })) {
        REQUIRE(ms == -1);
        return;
    }
    REQUIRE(ms >= 0 && ms <= INT64_C(10) * 365 * 24 * 3600 * 1000);
    REQUIRE(!text[strspn(text, "0123456789. hHmMsS")]);
    int64_t again = -1;
    REQUIRE(duration_read(duration_format(ms).text, &again, &(struct error){ 0 }) && again == ms);
}

static void check_timestamp(const char *text)
{
    int64_t seconds = 0;
    if (!timestamp_parse(text, &seconds))
        return;
    REQUIRE(seconds > -(INT64_C(1) << 38) && seconds < INT64_C(1) << 38); /* so differences cannot overflow */
    struct time_text written = timestamp_format(seconds);
    int64_t again = 0;
    REQUIRE(!*written.text || (timestamp_parse(written.text, &again) && again == seconds));
}

static void check_address(const char *text)
{
    struct address address;
    struct error error = { "" };
    if (!address_parse(text, &address, &error)) {
        require_reason(error.text);
        return;
    }
    struct address_text written = address_format(&address);
    struct address again;
    REQUIRE(address_parse(written.text, &again, &error));
    REQUIRE(same_string(address_format(&again).text, written.text));
    /* Anonymous callers are admitted on the strength of this. */
    REQUIRE(address_is_loopback(&address) ==
            (starts_with(written.text, "127.") || starts_with(written.text, "[::1]:")));
}

static void check_url(const char *text)
{
    OWNED_URL url = { 0 };
    struct error error = { "" };
    if (!url_parse(text, &url, &error)) {
        require_reason(error.text);
        return;
    }
    REQUIRE(starts_with(url.shown, url.https ? "https://" : "http://") && url_is_bare(url.shown));
    REQUIRE(*url.host && *url.port && !url.port[strspn(url.port, "0123456789")]);
    if (url.loopback && strcasecmp(url.host, "localhost") != 0) {
        OWNED_STRING with_port = string_format("%s:%s", url.host, url.port);
        struct address address;
        REQUIRE(address_parse(with_port, &address, &error) && address_is_loopback(&address));
    }
}

static void check_path(const char *text)
{
    OWNED_STRING joined = url_join("http://vault/v1/", text);
    OWNED_STRING closed = string_format("%s/", joined);
    REQUIRE(starts_with(closed, "http://vault/v1/") && !strstr(closed + strlen("http://"), "//"));
    if (is_plain_path(text))
        REQUIRE(is_visible_word(joined) && !strpbrk(joined, "?#%\\") && !strstr(closed, "/../"));
}

void fuzz(const struct text *input)
{
    check_duration(input->data);
    check_timestamp(input->data);
    check_address(input->data);
    check_url(input->data);
    check_path(input->data);
}
