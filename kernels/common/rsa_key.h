/* An RSA key as words, validated: where every backend's key set-up starts. */
#ifndef OG_KERNELS_RSA_KEY_H
#define OG_KERNELS_RSA_KEY_H

#include "kernels/backend.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    OG_KEY_WORDS = OG_BACKEND_NUMBER_BYTES / 4,
    OG_PRIME_WORD_STEP = 16,
};

/* With h = x^exponent * coefficient mod prime in each half, x^d = h[0] * q + h[1] * p mod n. */
struct og_key_half {
    uint32_t prime[OG_KEY_WORDS];
    uint32_t exponent[OG_KEY_WORDS];    /* at least 1 */
    uint32_t coefficient[OG_KEY_WORDS]; /* the other prime's inverse, below this prime */
};

/* `halves` is secret: wipe the structure after use. The other fields are public. */
struct og_rsa_words {
    /*
     * New for each reading, and never 0. It goes into the key's images, and with each operation
     * beside the image's address. A check requires the two to agree, because a damaged address may
     * lead to another key's image, under which the result would pass.
     */
    uint32_t serial;
    uint64_t e; /* odd, at least 3 */
    size_t modulus_words;
    uint32_t n[OG_KEY_WORDS]; /* odd */
    /* A multiple of OG_PRIME_WORD_STEP that holds every secret number; 0 in a public key. */
    size_t prime_words;
    struct og_key_half halves[2];
};

/*
 * Checks n = p * q, both CRT exponents and the coefficient. Primality is left to the check on each
 * result. Time depends on the public fields and on the outcome only.
 */
enum og_key_outcome og_rsa_words_read(struct og_rsa_words *key,
                                      const struct og_key_numbers *numbers);

#ifdef __cplusplus
}
#endif

#endif
