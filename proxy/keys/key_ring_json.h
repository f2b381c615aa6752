/* A key ring as a store holds it. docs/keys.md describes the format. */
#pragma once

#include "keys/key_ring.h"

/* A blank text is an empty ring. `out` starts zeroed; free it whatever the result. No error quotes the text.
 */
MUST_CHECK bool key_ring_parse(const struct text *text, struct key_ring *out, struct error *error);

void key_ring_write(const struct key_ring *ring, struct text *out);
