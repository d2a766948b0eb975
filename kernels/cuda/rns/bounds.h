// The inequalities of docs/arithmetic.md, checked on the very tables that the kernels will use.
#ifndef OG_CUDA_RNS_BOUNDS_H
#define OG_CUDA_RNS_BOUNDS_H

#include "kernels/cuda/rns/keyed_tables.h"
#include "kernels/cuda/rns/tables.h"

namespace og::cuda {

// Returns the first bound that some input could break, or nullptr.
const char *broken_bound(const RnsBasis &basis, EngineKind engine, const Extensions &extensions);
// The same for the engines whose matrices hold a key, with the worst that any key could put there.
const char *broken_keyed_bound(const RnsBasis &basis, const KeyedShape &shape,
                               const KeyedTables &tables);
const char *broken_one_key_bound(const RnsBasis &basis);

} // namespace og::cuda

#endif
