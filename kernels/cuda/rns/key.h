// Sets up a private key for the residue kernels.
#ifndef OG_CUDA_RNS_KEY_H
#define OG_CUDA_RNS_KEY_H

#include "kernels/common/rsa_key.h"
#include "kernels/cuda/rns/basis.h"

namespace og::cuda {

// The smallest class that holds the key's primes, or kPrivateClasses.
unsigned private_class(const og_rsa_words &key);

// Fills KeyLayout(basis.size).words words, which are secret. Fails only when a "prime" is divisible
// by a modulus of base A. Time and addresses depend on the size class and on n, and nothing else.
bool private_key_fill(const RnsBasis &basis, const og_rsa_words &key, u32 *image);

// Fills SeedLayout(basis.size).half_words words for each prime, which are secret. Time and
// addresses depend on the size class alone.
void keyed_seeds_fill(const RnsBasis &basis, const og_rsa_words &key, u32 *seeds);

} // namespace og::cuda

#endif
