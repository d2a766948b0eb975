/* evp_bench's loads. Each prints lines of JSON, and exits on a wrong result. */
#ifndef OG_BENCH_EVP_BENCH_H
#define OG_BENCH_EVP_BENCH_H

#include "tests/provider/harness.h"

enum {
    OG_BENCH_DIGEST_BYTES = 32,
    OG_BENCH_SIGNATURE_BYTES = 256,
    OG_BENCH_MOST_SIGNERS = 256,
    OG_BENCH_MOST_BITS = 8192,
};

/* One RSA-2048 key in a library context of its own. */
struct og_signer {
    OSSL_LIB_CTX *library;
    EVP_PKEY_CTX *signing, *verifying;
};

void og_evp_require(bool condition, const char *otherwise);

/* With the provider, it has `offload = auto`. */
struct og_signer og_signer_open(bool with_provider);
void og_signer_close(struct og_signer *signer);
void og_signer_sign(const struct og_signer *signer, uint8_t message, uint8_t *signature);
void og_signer_verify(const struct og_signer *signer, uint8_t message, const uint8_t *signature);

void og_bench_signers(unsigned signers, double warm_up, double seconds);
void og_bench_full_load(double seconds);
void og_bench_small_load(double seconds);
void og_bench_batch(size_t message_count, int bits);

#endif
