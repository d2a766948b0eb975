/* A load through gpu.so: one process for each kind of caller, comparing every result. */
#ifndef OG_TESTS_CALLERS_H
#define OG_TESTS_CALLERS_H

#include <stdbool.h>

#include "tests/provider/harness.h"

enum og_place {
    OG_ON_THE_DEVICE,
    OG_ON_THE_CPU,
};

/* The callers' secrets. The key's modulus has 1024 bits. */
RSA *og_callers_key(void);
extern const uint8_t og_callers_cipher_key[32];

/* Before the start: adds four keys of this size to those that the callers pick from. */
void og_callers_add_keys(int bits);
/* Needs og_reference. */
void og_callers_start(const char *socket);
/* Whether each caller, or each RSA caller, comes to finish more work there. */
bool og_callers_work(enum og_place place);
bool og_signers_work(enum og_place place);
/* How many signatures they have asked of the provider. */
uint64_t og_callers_signatures(void);
/* Whether all of them end normally, with no wrong result and no failed operation. */
bool og_callers_stop(void);
/* Ends them in the middle of their requests. */
void og_callers_kill(void);

#endif
