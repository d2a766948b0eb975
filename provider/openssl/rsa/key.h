/*
 * What the provider keeps beside each RSA object. The object never leaves the provider, since
 * legacy accessors give programs a copy, so its application data slot is ours.
 */
#ifndef OG_OPENSSL_RSA_KEY_H
#define OG_OPENSSL_RSA_KEY_H

#include "openssl/instance.h"

enum {
    OG_MAX_BLOCK_BYTES = OPENSSL_RSA_MAX_MODULUS_BITS / 8
};

/* Written on import only, so threads share it without a lock. All of it is public. */
struct og_key {
    struct og_instance *instance;
    struct og_rsa_key *offload;
    const BIGNUM *n;
    int size; /* of the modulus, in bytes */
    uint8_t first_byte;
    bool can[OG_OPERATIONS];
    bool has_crt;
};

/*
 * Gives a new, unused key the instance's method. A key that an ENGINE or RSA_set_default_method
 * has claimed stays as it is. False if memory ran out.
 */
bool og_key_attach(RSA *rsa, struct og_instance *instance);

/* The `finish` of the instance's method. */
int og_key_finish(RSA *rsa);

/* NULL unless the key is attached. */
struct og_instance *og_key_instance(const RSA *rsa);

/* Call after every import, even a failed one: the numbers may have changed. */
void og_key_note_numbers(RSA *rsa);

/* For an attached key. NULL where OpenSSL's own code should do, or refuse, the operation. */
static inline const struct og_key *og_key_for(const RSA *rsa, enum og_operation operation)
{
    const struct og_key *key = RSA_get_app_data(rsa);
    return key->can[operation] ? key : NULL;
}

/* `block` is `size` bytes, big-endian. Time depends on how many it shares with the modulus. */
bool og_key_is_below_modulus(const struct og_key *key, const uint8_t *block);

#endif
