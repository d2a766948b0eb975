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

/* Made at a key's first operation, and constant from then on. All of it is public. */
struct og_usable_key {
    struct og_rsa_key *offload;
    const BIGNUM *n;
    int size;         /* of the modulus, in bytes */
    uint32_t leading; /* its first four bytes */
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

/* Call before the numbers change, while no operation is running. */
void og_key_forget_numbers(RSA *rsa);

/* For an attached key. NULL where OpenSSL's own code should do, or refuse, the operation. */
const struct og_usable_key *og_key_for(RSA *rsa, enum og_operation operation);

/* `block` is `size` bytes, big-endian. Time depends on whether it starts as the modulus does. */
bool og_key_is_below_modulus(const struct og_usable_key *key, const uint8_t *block);

#endif
