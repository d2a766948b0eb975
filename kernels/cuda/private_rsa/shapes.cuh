// Which kernel serves each size class, and its tuning. The host model runs these same types.
#ifndef OG_CUDA_PRIVATE_RSA_SHAPES_CUH
#define OG_CUDA_PRIVATE_RSA_SHAPES_CUH

#include "kernels/cuda/private_rsa/keyed_operation.cuh"
#include "kernels/cuda/private_rsa/operation.cuh"
#include "kernels/cuda/rns/engine_one_key.cuh"
#include "kernels/cuda/rns/engine_quads.cuh"
#include "kernels/cuda/rns/engine_split.cuh"
#include "kernels/cuda/rns/engine_warpgroup.cuh"

namespace og::cuda {

// For the smallest batches: two blocks to an operation. Warps i and i + 4 share a tensor core, so
// the roles even out the work on each.
constexpr unsigned kFirstKeyedClass = 1;
constexpr KeyedShape kKeyedShapes[] = {
    {36, 4, {{2, 0}, {2, 0}, {1, 2}, {0, 3}}},
    {52, 4, {{3, 0}, {3, 0}, {1, 3}, {0, 4}}},
    {69, 8, {{2, 0}, {2, 0}, {2, 0}, {2, 0}, {2, 0}, {0, 3}, {0, 3}, {0, 3}}},
};
constexpr unsigned kKeyedClassesEnd =
    kFirstKeyedClass + sizeof(kKeyedShapes) / sizeof(kKeyedShapes[0]);

template <unsigned kKeyClass>
struct KeyedPlan {
    static constexpr KeyedShape kShape = kKeyedShapes[kKeyClass - kFirstKeyedClass];
    static constexpr unsigned kClass =
        kShape.channels == kSizeClasses[kKeyClass].channels ? kKeyClass : kRoomyClass;
};

template <unsigned kClass>
using KeyedKernel =
    PrivateKernel<KeyedPlan<kClass>::kClass, SplitEngine<KeyedPlan<kClass>::kClass, 1>,
                  KeyedChains<KeyedPlan<kClass>>, 1>;

// For small batches: one operation to a block.
template <unsigned kClass>
using QuickKernel = PrivateKernel<kClass, SplitEngine<kClass, 1>, PairedChains, 1>;

// For large batches on any card. The table stays under the 99 KiB that every card gives a block.
template <unsigned kClass>
struct PortableTuning {
    using Engine = SplitEngine<kClass, kClass + 1 < kPrivateClasses ? 4 : 2>;
    static constexpr unsigned kResidentBlocks = 1;
};

template <unsigned kClass, EngineKind kForm, unsigned kWarps, unsigned kTiles, unsigned kBlocks>
struct QuadTuning {
    using Engine = QuadEngine<kClass, kForm, kWarps, kTiles>;
    static constexpr unsigned kResidentBlocks = kBlocks;
};

template <>
struct PortableTuning<1> : QuadTuning<1, EngineKind::words, 4, 2, 2> {
};
template <>
struct PortableTuning<2> : QuadTuning<2, EngineKind::halves, 4, 2, 2> {
};
template <>
struct PortableTuning<3> : QuadTuning<3, EngineKind::halves, 8, 2, 1> {
};

template <unsigned kClass>
using PortableBulkKernel = PrivateKernel<kClass, typename PortableTuning<kClass>::Engine,
                                         SlidingWindow, PortableTuning<kClass>::kResidentBlocks>;

// For large batches on Hopper, in the classes whose matrices and table fit in shared memory.
struct WarpgroupTuning {
    EngineKind form;
    unsigned warpgroups, resident_blocks, chunk;
    bool overlap;
};

constexpr WarpgroupTuning kWarpgroupTunings[] = {
    {EngineKind::words, 3, 1, 5, false},
    {EngineKind::words, 2, 1, 5, true},
    {EngineKind::halves, 2, 1, 3, true},
    {EngineKind::halves, 2, 1, 5, false},
};
constexpr unsigned kWarpgroupClasses = sizeof(kWarpgroupTunings) / sizeof(kWarpgroupTunings[0]);

template <unsigned kClass>
using HopperBulkKernel = PrivateKernel<
    kClass,
    WarpgroupEngine<kClass, kWarpgroupTunings[kClass].form, kWarpgroupTunings[kClass].warpgroups,
                    kWarpgroupTunings[kClass].chunk, kWarpgroupTunings[kClass].overlap>,
    SlidingWindow, kWarpgroupTunings[kClass].resident_blocks>;

// The same where a whole batch has one RSA-2048 key.
using OneKeyBulkKernel = PrivateKernel<1, OneKeyEngine<1, 5, true>, OneKeyWindow, 1>;

} // namespace og::cuda

#endif
