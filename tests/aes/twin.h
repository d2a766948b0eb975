/* The same AES-256-CTR calls made on gpu's cipher and on the default provider's, and compared. */
#ifndef OG_TESTS_TWIN_H
#define OG_TESTS_TWIN_H

#include "tests/provider/harness.h"

#define OG_MIB ((size_t)1 << 20)

enum {
    OG_TWIN_LONGEST_UPDATE = 6 << 20,
};

struct og_twin {
    EVP_CIPHER_CTX *ours, *theirs;
    uint64_t seed;
};

/* With neither key nor IV. */
struct og_twin og_twin_new(OSSL_LIB_CTX *library, uint64_t seed);
/* With a random key and IV. */
struct og_twin og_twin_started(OSSL_LIB_CTX *library, uint64_t seed);
struct og_twin og_twin_copy(const struct og_twin *twin);
void og_twin_free(struct og_twin *twin);

/* These return whether both succeeded and agree. `key` and `iv` may each be NULL. */
bool og_twin_init(struct og_twin *twin, const uint8_t *key, const uint8_t *iv);
/* At a random alignment, in place or not, through EVP_CipherUpdate or EVP_Cipher. */
bool og_twin_update(struct og_twin *twin, size_t length);
/* That many bytes, in updates of random lengths on every scale. */
bool og_twin_run(struct og_twin *twin, size_t total);
/* `num` and both IVs. */
bool og_twin_states_agree(const struct og_twin *twin);

/* A counter that comes to a multiple of 2^bits within `bytes`. */
void og_counter_near(uint64_t *seed, unsigned bits, size_t bytes, uint8_t counter[16]);

#endif
