// The keyed engine's public constants.
#ifndef OG_CUDA_RNS_KEYED_TABLES_H
#define OG_CUDA_RNS_KEYED_TABLES_H

#include "kernels/cuda/rns/basis.h"
#include "kernels/cuda/rns/keyed_layout.cuh"

namespace og::cuda {

struct KeyedTables {
    KeyedTables(const RnsBasis &basis, const KeyedShape &shape);

    std::vector<KeyedSlot> slots;
    // For each slot, by input. Where a channel's row meets base A, the entry is secret, and this is
    // its public factor.
    std::vector<std::vector<u32>> rows;
    // Those rows laid out. The factors stay whole words, for KeyedMatrix to finish.
    std::vector<Fragment> matrix;
};

} // namespace og::cuda

#endif
