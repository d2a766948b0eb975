/*
 * Random bytes for paddings, drawn from the host's generator in bulk. A draw takes several locks
 * that all threads share, and OpenSSL's paddings draw once or twice for each message. So they run
 * in a library context whose "generator" only hands out what a thread has drawn already.
 */
#ifndef OG_LIBRARY_RSA_PADDING_RANDOM_H
#define OG_LIBRARY_RSA_PADDING_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

#include <openssl/provider.h>

enum {
    OG_RESERVE_BYTES = 8192,
};

/* Secret. It serves one thread for one call, so no fork can make two processes use the same. */
struct og_random_reserve {
    OSSL_LIB_CTX *source;
    bool omits_zeros;
    size_t left;
    uint8_t bytes[OG_RESERVE_BYTES];
};

/* Makes that the generator of a new library context. Unload the result before freeing it. */
OSSL_PROVIDER *og_random_reserve_install(OSSL_LIB_CTX *library);

/* Chooses the reserve for this thread's draws. With NULL, they fail. */
void og_random_reserve_select(struct og_random_reserve *reserve);

#endif
