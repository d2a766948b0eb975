/* A key set: one RSA key for each row, as concatenated PEM. All calls complain. */
#ifndef OG_PMKRSA_KEY_SET_H
#define OG_PMKRSA_KEY_SET_H

#include <openssl/evp.h>
#include <openssl/sha.h>

#include "tools/pmkrsa/files.h"
#include "tools/pmkrsa/modular.h"

enum {
    OG_MOST_KEYS = 1024,
    OG_FEWEST_BITS = 2048,
    OG_MOST_BITS = 64 * OG_MOST_LIMBS,
};

struct og_row {
    EVP_PKEY *key;
    struct og_modulus modulus;
};

struct og_key_set {
    size_t count;
    size_t width; /* of every modulus, in bytes */
    uint8_t fingerprint[SHA256_DIGEST_LENGTH];
    struct og_row *rows;
};

static inline bool og_is_key_size(unsigned long bits)
{
    return bits >= OG_FEWEST_BITS && bits <= OG_MOST_BITS && bits % 64 == 0;
}

/* Needs og_key_set_free either way. */
bool og_key_set_read(struct og_key_set *set, struct og_input *input, bool must_be_private);
void og_key_set_free(struct og_key_set *set);

/* Changes no file that holds anything, unless it `replaces`. */
bool og_key_set_generate(size_t count, unsigned bits, const char *private_path,
                         const char *public_path, bool replaces);

#endif
