/*
 * Each hook takes bytes, pads them with OpenSSL's functions, and offers the block to the client.
 * PSS, OAEP and the TLS premaster check are done above, and arrive here as RSA_NO_PADDING. Whatever
 * is malformed, or left to the CPU, goes to OpenSSL's own function, with its own blinding and its
 * own errors. That function never pauses: the jobs of one thread share its unblinding factor.
 */
#include "openssl/rsa/method.h"

#include <string.h>

#include <openssl/err.h>

#include "openssl/rsa/async_pause.h"
#include "openssl/rsa/key.h"

/* RSA_PKCS1_NO_IMPLICIT_REJECT_PADDING, from OpenSSL 3.2. */
enum {
    PKCS1_WITH_EXPLICIT_REJECTION = 8
};

typedef int rsa_function(int length, const uint8_t *from, uint8_t *to, RSA *rsa, int padding);

/* The arguments of a hook, and OpenSSL's function of the same kind. */
struct call {
    rsa_function *wrapped;
    int length;
    const uint8_t *from;
    uint8_t *to;
    RSA *rsa;
    int padding;
};

/* The key whose blinded input OpenSSL's PKCS#1 v1.5 decryption is about to exponentiate. */
static _Thread_local const struct og_key *being_decrypted;

static int call_default(const struct call *call)
{
    return call->wrapped(call->length, call->from, call->to, call->rsa, call->padding);
}

/*
 * True if the device has put the answer for `block` in `output`. Otherwise OpenSSL has done the
 * whole call, and `result` is what it returned.
 */
static bool offload_or_call_default(const struct og_key *key, enum og_operation operation,
                                    const uint8_t *block, uint8_t *output, const struct call *call,
                                    int *result)
{
    struct og_cpu_turn turn;
    bool offered = block != NULL && og_key_is_below_modulus(key, block);

    if (offered && og_rsa_offload(key->offload, operation, block, output, og_async_pauser, &turn))
        return true;
    *result = call_default(call);
    if (offered)
        og_rsa_cpu_finished(key->offload, &turn);
    return false;
}

/* A signature or ciphertext at full width: OpenSSL accepts one without its leading zeros. */
static const uint8_t *widen(const struct call *call, int size, uint8_t *space)
{
    if (call->length == size)
        return call->from;
    if (call->length < 1 || call->length > size)
        return NULL;
    memset(space, 0, (size_t)(size - call->length));
    memcpy(space + size - call->length, call->from, (size_t)call->length);
    return space;
}

/* X9.31 chooses between a public number and its negative. Writes n - block. */
static bool negate(const struct og_key *key, const uint8_t *block, uint8_t *negative)
{
    BIGNUM *number = BN_bin2bn(block, key->size, NULL);
    bool done = number != NULL && BN_sub(number, key->n, number) &&
                BN_bn2binpad(number, negative, key->size) == key->size;
    BN_free(number);
    return done;
}

static int sign(int length, const uint8_t *from, uint8_t *to, RSA *rsa, int padding)
{
    struct call call = {RSA_meth_get_priv_enc(RSA_PKCS1_OpenSSL()), length, from, to, rsa, padding};
    const struct og_key *key = og_key_for(rsa, OG_RSA_PRIVATE);
    uint8_t padded[OG_MAX_BLOCK_BYTES];
    const uint8_t *block = padded;
    int result = 0;

    if (key == NULL || length < 0)
        return call_default(&call);
    if (padding == RSA_NO_PADDING && length == key->size)
        block = from;
    else if (padding == RSA_PKCS1_PADDING && length <= key->size - RSA_PKCS1_PADDING_SIZE)
        RSA_padding_add_PKCS1_type_1(padded, key->size, from, length);
    else if (padding == RSA_X931_PADDING && length <= key->size - 2)
        RSA_padding_add_X931(padded, key->size, from, length);
    else
        block = NULL;

    if (!offload_or_call_default(key, OG_RSA_PRIVATE, block, to, &call, &result))
        return result;
    if (padding == RSA_X931_PADDING) {
        if (!negate(key, to, padded))
            return -1;
        if (memcmp(padded, to, (size_t)key->size) < 0)
            memcpy(to, padded, (size_t)key->size);
    }
    return key->size;
}

static int unpad_signature(const struct og_key *key, uint8_t *block, uint8_t *to, int padding)
{
    enum {
        X931_LAST_NIBBLE = 0xc
    };

    if (padding == RSA_PKCS1_PADDING)
        return RSA_padding_check_PKCS1_type_1(to, key->size, block, key->size, key->size);
    if ((block[key->size - 1] & 0xf) != X931_LAST_NIBBLE && !negate(key, block, block))
        return -1;
    return RSA_padding_check_X931(to, key->size, block, key->size, key->size);
}

static int recover(int length, const uint8_t *from, uint8_t *to, RSA *rsa, int padding)
{
    struct call call = {RSA_meth_get_pub_dec(RSA_PKCS1_OpenSSL()), length, from, to, rsa, padding};
    const struct og_key *key = og_key_for(rsa, OG_RSA_PUBLIC);
    bool padded = padding == RSA_PKCS1_PADDING || padding == RSA_X931_PADDING;
    uint8_t block[OG_MAX_BLOCK_BYTES];
    int result = 0;

    if (key == NULL || (!padded && padding != RSA_NO_PADDING))
        return call_default(&call);
    if (!offload_or_call_default(key, OG_RSA_PUBLIC, widen(&call, key->size, block),
                                 padded ? block : to, &call, &result))
        return result;
    if (!padded)
        return key->size;

    ERR_set_mark();
    result = unpad_signature(key, block, to, padding);
    ERR_pop_to_mark();
    /* OpenSSL words the refusal of a bad signature. */
    return result >= 0 ? result : call_default(&call);
}

static int encrypt_block(const struct og_key *key, const uint8_t *block, uint8_t *to, RSA *rsa)
{
    struct call call = {
        RSA_meth_get_pub_enc(RSA_PKCS1_OpenSSL()), key->size, block, to, rsa, RSA_NO_PADDING,
    };
    int result = key->size;

    offload_or_call_default(key, OG_RSA_PUBLIC, block, to, &call, &result);
    return result;
}

static int encrypt(int length, const uint8_t *from, uint8_t *to, RSA *rsa, int padding)
{
    const struct og_key *key = og_key_for(rsa, OG_RSA_PUBLIC);

    if (key != NULL && padding == RSA_NO_PADDING && length == key->size)
        return encrypt_block(key, from, to, rsa);
    if (key == NULL || padding != RSA_PKCS1_PADDING)
        return RSA_meth_get_pub_enc(RSA_PKCS1_OpenSSL())(length, from, to, rsa, padding);

    /* The padding function draws from the thread's default context, and must use the key's. */
    uint8_t block[OG_MAX_BLOCK_BYTES];
    OSSL_LIB_CTX *usual = OSSL_LIB_CTX_set0_default(key->instance->library);
    int padded = RSA_padding_add_PKCS1_type_2(block, key->size, from, length);
    OSSL_LIB_CTX_set0_default(usual);

    int result = padded > 0 ? encrypt_block(key, block, to, rsa) : -1;
    OPENSSL_cleanse(block, (size_t)key->size);
    return result;
}

/* Raw decryption stays in bytes, so that its time says nothing of the plaintext's leading zeros. */
static int decrypt(int length, const uint8_t *from, uint8_t *to, RSA *rsa, int padding)
{
    struct call call = {RSA_meth_get_priv_dec(RSA_PKCS1_OpenSSL()), length, from, to, rsa, padding};
    const struct og_key *key = og_key_for(rsa, OG_RSA_PRIVATE);
    bool padded = padding == RSA_PKCS1_PADDING || padding == PKCS1_WITH_EXPLICIT_REJECTION;
    uint8_t block[OG_MAX_BLOCK_BYTES];
    int result = 0;

    if (key == NULL || (!padded && padding != RSA_NO_PADDING))
        return call_default(&call);
    /* Implicit rejection exists only inside OpenSSL's function, which calls `exponentiate`. */
    if (padded && key->has_crt) {
        being_decrypted = key;
        result = call_default(&call);
        being_decrypted = NULL;
        return result;
    }

    /* A padded block comes this far only to be counted: the device takes no key without primes. */
    if (!offload_or_call_default(key, OG_RSA_PRIVATE, widen(&call, key->size, block),
                                 padded ? block : to, &call, &result))
        return result;
    if (!padded)
        return key->size;
    OPENSSL_cleanse(block, (size_t)key->size);
    return call_default(&call);
}

/* Input and result are blinded by OpenSSL, so they may be BIGNUMs, and there must be no pause. */
static int exponentiate(BIGNUM *result, const BIGNUM *input, RSA *rsa, BN_CTX *scratch)
{
    const struct og_key *key = being_decrypted;
    uint8_t block[OG_MAX_BLOCK_BYTES];
    struct og_cpu_turn turn;
    int done = 0;

    if (key == NULL || key->n != RSA_get0_n(rsa) || BN_bn2binpad(input, block, key->size) < 0)
        return RSA_meth_get_mod_exp(RSA_PKCS1_OpenSSL())(result, input, rsa, scratch);
    if (og_rsa_offload(key->offload, OG_RSA_PRIVATE, block, block, NULL, &turn)) {
        done = BN_bin2bn(block, key->size, result) != NULL;
    } else {
        done = RSA_meth_get_mod_exp(RSA_PKCS1_OpenSSL())(result, input, rsa, scratch);
        og_rsa_cpu_finished(key->offload, &turn);
    }
    OPENSSL_cleanse(block, (size_t)key->size);
    return done;
}

RSA_METHOD *og_rsa_method_new(void)
{
    /* bn_mod_exp stays OpenSSL's: replacing it would turn off its constant-time CRT path. */
    RSA_METHOD *method = RSA_meth_dup(RSA_PKCS1_OpenSSL());
    if (method != NULL) {
        RSA_meth_set_priv_enc(method, sign);
        RSA_meth_set_pub_dec(method, recover);
        RSA_meth_set_pub_enc(method, encrypt);
        RSA_meth_set_priv_dec(method, decrypt);
        RSA_meth_set_mod_exp(method, exponentiate);
        RSA_meth_set_finish(method, og_key_finish);
    }
    return method;
}
