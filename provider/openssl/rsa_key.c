#include "openssl/rsa_key.h"

#include <endian.h>
#include <string.h>

enum {
    LEADING_BITS = 32
};

struct attachment {
    struct og_instance *instance;
    struct og_usable_key *_Atomic usable;
};

static struct attachment *attachment_of(const RSA *rsa)
{
    bool attached = RSA_meth_get_finish(RSA_get_method(rsa)) == og_key_finish;
    return attached ? RSA_get_app_data(rsa) : NULL;
}

bool og_key_attach(RSA *rsa, struct og_instance *instance)
{
    if (RSA_get_method(rsa) != RSA_PKCS1_OpenSSL() || RSA_get0_engine(rsa) != NULL)
        return true;

    struct attachment *attachment = OPENSSL_zalloc(sizeof(*attachment));
    if (attachment == NULL || !RSA_set_app_data(rsa, attachment)) {
        OPENSSL_free(attachment);
        return false;
    }
    attachment->instance = instance;
    return RSA_set_method(rsa, instance->rsa_method);
}

static void free_usable(struct og_usable_key *key)
{
    if (key != NULL)
        og_rsa_key_free(key->offload);
    OPENSSL_free(key);
}

int og_key_finish(RSA *rsa)
{
    struct attachment *attachment = RSA_get_app_data(rsa);

    free_usable(attachment->usable);
    OPENSSL_free(attachment);
    return RSA_meth_get_finish(RSA_PKCS1_OpenSSL())(rsa);
}

struct og_instance *og_key_instance(const RSA *rsa)
{
    const struct attachment *attachment = attachment_of(rsa);
    return attachment != NULL ? attachment->instance : NULL;
}

void og_key_forget_numbers(RSA *rsa)
{
    struct attachment *attachment = attachment_of(rsa);
    if (attachment != NULL && attachment->usable != NULL)
        free_usable(atomic_exchange(&attachment->usable, NULL));
}

/* The limits of OpenSSL's public operations. */
static bool is_exponent_allowed(const BIGNUM *n, const BIGNUM *e)
{
    return BN_ucmp(n, e) > 0 && (BN_num_bits(n) <= OPENSSL_RSA_SMALL_MODULUS_BITS ||
                                 BN_num_bits(e) <= OPENSSL_RSA_MAX_PUBEXP_BITS);
}

static struct og_usable_key *new_usable(const RSA *rsa, struct og_client *client)
{
    const BIGNUM *n = RSA_get0_n(rsa);
    const BIGNUM *e = RSA_get0_e(rsa);
    if (n == NULL || e == NULL || BN_is_negative(n) || BN_is_negative(e))
        return NULL;
    int size = BN_num_bytes(n);
    if (size * 8 < LEADING_BITS || size > OG_MAX_BLOCK_BYTES)
        return NULL;

    struct og_usable_key *key = OPENSSL_malloc(sizeof(*key));
    if (key == NULL)
        return NULL;
    *key = (struct og_usable_key){
        .offload = og_rsa_key_new(client, rsa),
        .n = n,
        .size = size,
        .can[OG_RSA_PRIVATE] = RSA_get0_d(rsa) != NULL,
        .can[OG_RSA_PUBLIC] = is_exponent_allowed(n, e),
        .has_crt = RSA_get0_p(rsa) != NULL && RSA_get0_q(rsa) != NULL &&
                   RSA_get0_dmp1(rsa) != NULL && RSA_get0_dmq1(rsa) != NULL &&
                   RSA_get0_iqmp(rsa) != NULL,
    };
    if (key->offload == NULL) {
        OPENSSL_free(key);
        return NULL;
    }
    /* Much quicker than writing out the modulus, which matters to a key that is used once. */
    for (int bit = size * 8 - 1; bit >= size * 8 - LEADING_BITS; bit--)
        key->leading = key->leading << 1 | (uint32_t)BN_is_bit_set(n, bit);
    return key;
}

const struct og_usable_key *og_key_for(RSA *rsa, enum og_operation operation)
{
    struct attachment *attachment = RSA_get_app_data(rsa);
    struct og_usable_key *key = atomic_load_explicit(&attachment->usable, memory_order_acquire);

    if (key == NULL) {
        struct og_usable_key *made = new_usable(rsa, attachment->instance->client);
        /* A thread that loses the race is given the winner's in `key`. */
        if (atomic_compare_exchange_strong(&attachment->usable, &key, made))
            key = made;
        else
            free_usable(made);
    }
    return key != NULL && key->can[operation] ? key : NULL;
}

bool og_key_is_below_modulus(const struct og_usable_key *key, const uint8_t *block)
{
    uint32_t leading = 0;
    memcpy(&leading, block, sizeof(leading));
    if (be32toh(leading) != key->leading)
        return be32toh(leading) < key->leading;

    BIGNUM *number = BN_bin2bn(block, key->size, NULL);
    bool below = number != NULL && BN_ucmp(number, key->n) < 0;
    BN_clear_free(number);
    return below;
}
