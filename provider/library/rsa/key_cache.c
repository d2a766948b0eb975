#include "library/rsa/key_cache.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/err.h>

#include "client/host/lock.h"
#include "library/rsa/padding_context.h"

static int copy_unpadded(int length, const uint8_t *from, uint8_t *to, RSA *rsa, int padding)
{
    (void)rsa, (void)padding;
    memcpy(to, from, (size_t)length);
    return length;
}

static int give_one(BIGNUM *result, const BIGNUM *base, const BIGNUM *exponent,
                    const BIGNUM *modulus, BN_CTX *scratch, BN_MONT_CTX *montgomery)
{
    (void)base, (void)exponent, (void)modulus, (void)scratch, (void)montgomery;
    return BN_one(result);
}

struct og_rsa_state *og_rsa_state_new(const struct og_settings *settings)
{
    struct og_rsa_state *state = calloc(1, sizeof(*state));
    struct og_settings chosen = *settings;

    if (state == NULL)
        return NULL;
    og_padding_contexts_add_keeper();
    state->padding_only_method = RSA_meth_dup(RSA_PKCS1_OpenSSL());
    bool made = state->padding_only_method != NULL &&
                RSA_meth_set_priv_enc(state->padding_only_method, copy_unpadded) &&
                RSA_meth_set_bn_mod_exp(state->padding_only_method, give_one);
    for (size_t i = 0; made && i < OG_CHANNELS; i++) {
        state->channels[i] = og_client_new(&chosen);
        made = state->channels[i] != NULL;
        chosen.autostart = false;
    }
    if (made)
        return state;
    og_rsa_state_free(state);
    return NULL;
}

static void free_key(struct og_batch_key *key)
{
    if (key == NULL)
        return;
    for (size_t i = 0; i < OG_CHANNELS; i++)
        og_rsa_key_free(key->offload[i]);
    RSA_free(key->padding_only);
    RSA_free(key->rsa);
    EVP_PKEY_free(key->pkey);
    free(key);
}

void og_rsa_state_free(struct og_rsa_state *state)
{
    if (state == NULL)
        return;
    for (size_t set = 0; set < OG_KEY_SETS; set++)
        for (size_t way = 0; way < OG_KEY_WAYS; way++)
            free_key(state->keys[set][way]);
    for (size_t i = 0; i < OG_CHANNELS; i++)
        og_client_free(state->channels[i]);
    RSA_meth_free(state->padding_only_method);
    og_padding_contexts_remove_keeper();
    free(state);
}

static RSA *make_padding_only_copy(const RSA *rsa, const RSA_METHOD *padding_only_method)
{
    RSA *copy = RSA_new();
    BIGNUM *n = BN_dup(RSA_get0_n(rsa)), *e = BN_dup(RSA_get0_e(rsa)), *d = BN_dup(RSA_get0_d(rsa));

    if (copy != NULL && d != NULL && RSA_set_method(copy, padding_only_method) &&
        RSA_set0_key(copy, n, e, d)) {
        /* It computes nothing that blinding could hide. */
        RSA_set_flags(copy, RSA_FLAG_NO_BLINDING);
        return copy;
    }
    BN_free(n);
    BN_free(e);
    BN_clear_free(d);
    RSA_free(copy);
    return NULL;
}

static struct og_batch_key *make_key(const struct og_rsa_state *state, EVP_PKEY *pkey)
{
    RSA *rsa = EVP_PKEY_get1_RSA(pkey);
    bool is_whole = rsa != NULL && RSA_get0_n(rsa) != NULL && RSA_get0_e(rsa) != NULL;
    size_t size = is_whole ? (size_t)RSA_size(rsa) : 0;
    struct og_batch_key *key =
        size > 0 && size <= OG_LARGEST_BLOCK ? calloc(1, sizeof(*key) + size) : NULL;

    if (key == NULL || !EVP_PKEY_up_ref(pkey)) {
        RSA_free(rsa);
        free(key);
        return NULL;
    }
    key->pkey = pkey;
    key->rsa = rsa;
    key->size = size;
    key->is_pss_only = EVP_PKEY_is_a(pkey, "RSA-PSS");
    bool made = BN_bn2binpad(RSA_get0_n(rsa), key->modulus, (int)size) > 0;
    if (made && RSA_get0_d(rsa) != NULL) {
        key->padding_only = make_padding_only_copy(rsa, state->padding_only_method);
        made = key->padding_only != NULL;
    }
    for (size_t i = 0; made && i < OG_CHANNELS; i++) {
        key->offload[i] = og_rsa_key_new(state->channels[i], rsa);
        made = key->offload[i] != NULL;
    }
    if (made)
        return key;
    free_key(key);
    return NULL;
}

static struct og_batch_key **set_of(struct og_rsa_state *state, const EVP_PKEY *pkey)
{
    return state->keys[((uintptr_t)pkey * UINT64_C(0x9e3779b97f4a7c15) >> 40) % OG_KEY_SETS];
}

/* Needs og_lock. A key's reference keeps its address from being reused. */
static struct og_batch_key **find(struct og_rsa_state *state, const EVP_PKEY *pkey)
{
    struct og_batch_key **set = set_of(state, pkey);

    for (size_t way = 0; way < OG_KEY_WAYS; way++)
        if (set[way] != NULL && set[way]->pkey == pkey)
            return &set[way];
    return NULL;
}

/* Needs og_lock. Returns the key that lost its place, if any. */
static struct og_batch_key *insert(struct og_rsa_state *state, struct og_batch_key *key)
{
    struct og_batch_key **set = set_of(state, key->pkey);
    size_t way = 0;

    while (way < OG_KEY_WAYS && set[way] != NULL)
        way++;
    if (way == OG_KEY_WAYS)
        way = state->next_victim++ % OG_KEY_WAYS;
    struct og_batch_key *victim = set[way];
    set[way] = key;
    return victim;
}

/* Gives up og_lock for the calls into OpenSSL, so another thread may get there first. */
static struct og_batch_key *acquire_new(struct og_rsa_state *state, EVP_PKEY *pkey)
{
    og_unlock();
    ERR_set_mark();
    struct og_batch_key *key = make_key(state, pkey);
    ERR_pop_to_mark();
    og_lock();
    if (key == NULL)
        return NULL;

    struct og_batch_key **rival = find(state, pkey);
    struct og_batch_key *spare = key;
    key->references = 1;
    if (rival != NULL)
        key = *rival;
    else
        spare = insert(state, key);
    key->references++;
    og_unlock();
    og_batch_keys_release(&spare, 1);
    og_lock();
    return key;
}

void og_batch_keys_acquire(struct og_rsa_state *state, EVP_PKEY *const *pkeys, size_t count,
                           struct og_batch_key **keys)
{
    og_lock();
    for (size_t i = 0; i < count; i++) {
        bool repeats = i > 0 && pkeys[i] == pkeys[i - 1] && keys[i - 1] != NULL;
        struct og_batch_key **place = repeats ? &keys[i - 1] : find(state, pkeys[i]);
        if (place != NULL) {
            keys[i] = *place;
            keys[i]->references++;
        } else {
            keys[i] = pkeys[i] == NULL ? NULL : acquire_new(state, pkeys[i]);
        }
    }
    og_unlock();
}

void og_batch_keys_release(struct og_batch_key **keys, size_t count)
{
    size_t unused = 0;

    og_lock();
    for (size_t i = 0; i < count; i++)
        if (keys[i] != NULL && --keys[i]->references == 0)
            keys[unused++] = keys[i];
    og_unlock();
    for (size_t i = 0; i < unused; i++)
        free_key(keys[i]);
}

void og_batch_key_forget(struct og_rsa_state *state, const EVP_PKEY *pkey)
{
    struct og_batch_key *key = NULL;

    og_lock();
    struct og_batch_key **place = find(state, pkey);
    if (place != NULL) {
        key = *place;
        *place = NULL;
    }
    og_unlock();
    og_batch_keys_release(&key, 1);
}
