// The constant matrices of the two base extensions, laid out for an engine.
#ifndef OG_CUDA_RNS_TABLES_H
#define OG_CUDA_RNS_TABLES_H

#include <array>
#include <vector>

#include "kernels/cuda/rns_basis.h"

namespace og::cuda {

enum class EngineKind {
    split,
    warpgroup,
};

// For one output: what bytes 0 and 1 of each input's 16-bit halves are multiplied by.
using MatrixRow = std::vector<std::array<u32, 2>>;

struct Extensions {
    std::vector<MatrixRow> to_b, to_a;
    // Split engine: the 16-bit weights, in entry 0. Warpgroup engine: fractions of 2^32.
    MatrixRow alpha;
};

struct EngineTables {
    EngineTables(const RnsBasis &basis, EngineKind engine);

    std::vector<Channel> channels;
    Extensions extensions;
    std::vector<Words4> matrices;
};

} // namespace og::cuda

#endif
