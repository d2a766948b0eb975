#include "openssl/rsa/key.h"

static struct og_key *attached_key(const RSA *rsa)
{
    bool attached = RSA_meth_get_finish(RSA_get_method(rsa)) == og_key_finish;
    return attached ? RSA_get_app_data(rsa) : NULL;
}

static bool has_engine(const RSA *rsa)
{
#if OPENSSL_VERSION_MAJOR < 4
    return RSA_get0_engine(rsa) != NULL;
#else
    (void)rsa;
    return false;
#endif
}

bool og_key_attach(RSA *rsa, struct og_instance *instance)
{
    if (RSA_get_method(rsa) != RSA_PKCS1_OpenSSL() || has_engine(rsa))
        return true;

    struct og_key *key = OPENSSL_malloc(sizeof(*key));
    if (key == NULL || !RSA_set_app_data(rsa, key)) {
        OPENSSL_free(key);
        return false;
    }
    *key = (struct og_key){.instance = instance};
    return RSA_set_method(rsa, instance->rsa_method);
}

int og_key_finish(RSA *rsa)
{
    struct og_key *key = RSA_get_app_data(rsa);

    og_rsa_key_free(key->offload);
    OPENSSL_free(key);
    return RSA_meth_get_finish(RSA_PKCS1_OpenSSL())(rsa);
}

struct og_instance *og_key_instance(const RSA *rsa)
{
    const struct og_key *key = attached_key(rsa);
    return key != NULL ? key->instance : NULL;
}

/* Writing out the whole modulus would be a noticeable cost to a key that is used once. */
static uint8_t modulus_byte(const struct og_key *key, int index)
{
    int lowest_bit = (key->size - 1 - index) * 8;
    int byte = 0;

    for (int bit = 0; bit < 8; bit++)
        byte |= BN_is_bit_set(key->n, lowest_bit + bit) << bit;
    return (uint8_t)byte;
}

/* The limits of OpenSSL's public operations. */
static bool is_exponent_allowed(const struct og_key *key, const BIGNUM *e)
{
    return BN_ucmp(key->n, e) > 0 && (key->size * 8 <= OPENSSL_RSA_SMALL_MODULUS_BITS ||
                                      BN_num_bits(e) <= OPENSSL_RSA_MAX_PUBEXP_BITS);
}

void og_key_note_numbers(RSA *rsa)
{
    struct og_key *key = attached_key(rsa);
    const BIGNUM *e = NULL;
    const BIGNUM *d = NULL;

    if (key == NULL)
        return;
    og_rsa_key_free(key->offload);
    *key = (struct og_key){.instance = key->instance};

    RSA_get0_key(rsa, &key->n, &e, &d);
    if (key->n == NULL || e == NULL || BN_is_negative(key->n) || BN_is_negative(e))
        return;
    key->size = BN_num_bytes(key->n);
    if (key->size == 0 || key->size > OG_MAX_BLOCK_BYTES)
        return;
    key->offload = og_rsa_key_new(key->instance->client, rsa);
    if (key->offload == NULL)
        return;

    key->first_byte = modulus_byte(key, 0);
    key->can[OG_RSA_PUBLIC] = is_exponent_allowed(key, e);
    key->can[OG_RSA_PRIVATE] = d != NULL;
    key->has_crt = RSA_get0_p(rsa) != NULL && RSA_get0_q(rsa) != NULL &&
                   RSA_get0_dmp1(rsa) != NULL && RSA_get0_dmq1(rsa) != NULL &&
                   RSA_get0_iqmp(rsa) != NULL;
}

bool og_key_is_below_modulus(const struct og_key *key, const uint8_t *block)
{
    for (int i = 0; i < key->size; i++) {
        uint8_t byte = i == 0 ? key->first_byte : modulus_byte(key, i);
        if (block[i] != byte)
            return block[i] < byte;
    }
    return false;
}
