/* The input is the text of a key store. */
#include "fuzz.h"
#include "keys/key_ring_json.h"

void fuzz(const struct text *input)
{
    OWNED_KEY_RING ring = { 0 };
    struct error error;
    if (!key_ring_parse(input, &ring, &error)) {
        require_reason(error.text);
        REQUIRE(!strstr(error.text, "-----") && !strstr(error.text, "MIG"));
        return;
    }
    /* Only a blank store counts as empty, since an empty one is overwritten. */
    REQUIRE((ring.generation == 0) == (strspn(input->data, " \t\r\n") == input->length));
    if (ring.generation == 0)
        return;
    REQUIRE(ring.current.published_until > ring.signs_until &&
            !same_string(ring.current.jwk.kid, ring.next.kid));
    OWNED_TEXT written = { 0 };
    OWNED_TEXT rewritten = { 0 };
    OWNED_KEY_RING again = { 0 };
    OWNED_KEY_RING planned = { 0 };
    key_ring_write(&ring, &written);
    REQUIRE(key_ring_parse(&written, &again, &error));
    key_ring_write(&again, &rewritten);
    REQUIRE(same_text(&written, &rewritten));
    REQUIRE(!key_ring_reconcile(&ring, &again, 3600, 0, &planned)); /* or two replicas would write for ever */
}
