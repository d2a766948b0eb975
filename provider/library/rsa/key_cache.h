/* What a context keeps between RSA batches: its connections, and the keys that it has met. */
#ifndef OG_LIBRARY_RSA_KEY_CACHE_H
#define OG_LIBRARY_RSA_KEY_CACHE_H

#include <openssl/evp.h>

#include "client/client.h"

enum {
    /* A fast device needs more requests in flight than one connection has slots. */
    OG_CHANNELS = 4,
    OG_LARGEST_BLOCK = OPENSSL_RSA_MAX_MODULUS_BITS / 8,
    OG_KEY_SETS = 512,
    OG_KEY_WAYS = 16,
};

/* Constant but for `references`, which needs og_lock. */
struct og_batch_key {
    size_t references;
    EVP_PKEY *pkey;
    RSA *rsa;
    /*
     * Has the key's d, but finds every padding bad without exponentiating. It belongs to no library
     * context, and so uses the thread's default. NULL if there is no d.
     */
    RSA *padding_only;
    bool is_pss_only;
    size_t size;
    struct og_rsa_key *offload[OG_CHANNELS];
    uint8_t modulus[]; /* big-endian */
};

struct og_rsa_state {
    /* The first decides what goes to the device, starts the service, and holds the counters. */
    struct og_client *channels[OG_CHANNELS];
    RSA_METHOD *padding_only_method; /* OpenSSL's encodings and checks, without the arithmetic */
    _Atomic unsigned busy_threads;

    /* Under og_lock. */
    unsigned generation;
    uint64_t offered_ns; /* the CPU time that all batches so far would take */
    unsigned next_victim;
    struct og_batch_key *keys[OG_KEY_SETS][OG_KEY_WAYS];
};

struct og_rsa_state *og_rsa_state_new(const struct og_settings *settings);
void og_rsa_state_free(struct og_rsa_state *state);

/* Gives a reference to each key, or NULL for what is no usable RSA key. Both take og_lock. */
void og_batch_keys_acquire(struct og_rsa_state *state, EVP_PKEY *const *pkeys, size_t count,
                           struct og_batch_key **keys);
/* Overwrites the array. */
void og_batch_keys_release(struct og_batch_key **keys, size_t count);

void og_batch_key_forget(struct og_rsa_state *state, const EVP_PKEY *pkey);

#endif
