/* The input is the text of a CA's store. */
#include "fuzz.h"
#include "keys/stored_ca.h"

void fuzz(const struct text *input)
{
    OWNED_STORED_CA ca = { 0 };
    struct error error;
    if (!stored_ca_parse(input, &ca, &error)) {
        require_reason(error.text);
        REQUIRE(!strstr(error.text, "-----") && !strstr(error.text, "MIG"));
        return;
    }
    /* Only a blank store counts as empty, since an empty one is overwritten. */
    REQUIRE(!ca.keys.certificate == (strspn(input->data, " \t\r\n") == input->length));
    if (!ca.keys.certificate)
        return;
    OWNED_TEXT written = { 0 };
    OWNED_STORED_CA again = { 0 };
    stored_ca_write(&ca, &written);
    REQUIRE(stored_ca_parse(&written, &again, &error) && stored_ca_same(&ca, &again));
    /* Or two replicas would write for ever. */
    REQUIRE(!stored_ca_outranks(&ca, &again) && !stored_ca_outranks(&again, &ca));

    OWNED_TEXT replaced = { 0 };
    OWNED_STORED_CA next = { 0 };
    stored_ca_make(&ca, 1, 1, &again);
    stored_ca_write(&again, &replaced);
    REQUIRE(stored_ca_parse(&replaced, &next, &error) && stored_ca_follows(&next, &ca));
}
