// Which kernel serves each size class, and its tuning. The host model runs these same types.
#ifndef OG_CUDA_PRIVATE_RSA_SHAPES_CUH
#define OG_CUDA_PRIVATE_RSA_SHAPES_CUH

#include "kernels/cuda/private_rsa/operation.cuh"
#include "kernels/cuda/rns/engine_split.cuh"
#include "kernels/cuda/rns/engine_warpgroup.cuh"

namespace og::cuda {

// For small batches: one operation to a block.
template <unsigned kClass>
using QuickKernel = PrivateKernel<kClass, SplitEngine<kClass, 1>, PairedChains, 1>;

// For large batches on any card. The table stays under the 99 KiB that every card gives a block.
template <unsigned kClass>
using PortableBulkKernel =
    PrivateKernel<kClass, SplitEngine<kClass, kClass + 1 < kPrivateClasses ? 4 : 2>, SlidingWindow,
                  1>;

// For large batches on Hopper, in the classes whose matrices and table fit in shared memory.
struct WarpgroupTuning {
    EngineKind form;
    unsigned warpgroups, resident_blocks, chunk;
    bool overlap;
};

constexpr WarpgroupTuning kWarpgroupTunings[] = {
    {EngineKind::warpgroup_words, 3, 1, 5, false},
    {EngineKind::warpgroup_words, 2, 1, 5, true},
    {EngineKind::warpgroup_halves, 2, 1, 4, true},
    {EngineKind::warpgroup_halves, 2, 1, 5, false},
};
constexpr unsigned kWarpgroupClasses = sizeof(kWarpgroupTunings) / sizeof(kWarpgroupTunings[0]);

template <unsigned kClass>
using HopperBulkKernel = PrivateKernel<
    kClass,
    WarpgroupEngine<kClass, kWarpgroupTunings[kClass].form, kWarpgroupTunings[kClass].warpgroups,
                    kWarpgroupTunings[kClass].chunk, kWarpgroupTunings[kClass].overlap>,
    SlidingWindow, kWarpgroupTunings[kClass].resident_blocks>;

} // namespace og::cuda

#endif
