// The inequalities of docs/arithmetic.md, checked on the very tables that the kernels will use.
#ifndef OG_CUDA_RNS_BOUNDS_H
#define OG_CUDA_RNS_BOUNDS_H

#include "kernels/cuda/rns/tables.h"

namespace og::cuda {

// Returns the first bound that some input could break, or nullptr.
const char *broken_bound(const RnsBasis &basis, EngineKind engine, const Extensions &extensions);

} // namespace og::cuda

#endif
