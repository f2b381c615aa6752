/* What the libFuzzer targets share. Each defines fuzz(), and states its properties with REQUIRE. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "jose/jwk.h"

/* `input->data` is never NULL, and ends in NUL right at the end of its allocation. */
void fuzz(const struct text *input);

#define REQUIRE(condition) ((condition) ? (void)0 : property_failed(#condition, __FILE__, __LINE__))
_Noreturn void property_failed(const char *condition, const char *file, int line);

bool same_text(const struct text *a, const struct text *b);

/* A refusal gives a reason, on one printable line. */
void require_reason(const char *reason);

/* An Ed25519 key that is the same in every run, as are its signatures, so that seeds can hold them. */
const struct jwk *fixed_key(void);

/* Appends a dot and the signature of fixed_key(), made by OpenSSL alone. */
void add_fixed_signature(struct text *token);
