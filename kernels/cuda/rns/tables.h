// The constant matrices of the two base extensions, laid out for an engine.
#ifndef OG_CUDA_RNS_TABLES_H
#define OG_CUDA_RNS_TABLES_H

#include <array>
#include <vector>

#include "kernels/cuda/rns/basis.h"

namespace og::cuda {

// For one output: what each byte of each input, or of each of its halves, is multiplied by.
using Weights = std::array<u32, 4>;
using MatrixRow = std::vector<Weights>;

struct Extensions {
    std::vector<MatrixRow> to_b, to_a;
    // Split engine: the 16-bit weights, in entry 0. The others: fractions of 2^32.
    MatrixRow alpha;
    MatrixRow digits; // the multiple of MB / b that each byte of an input in B stands for
};

struct EngineTables {
    EngineTables(const RnsBasis &basis, EngineKind engine);

    std::vector<Channel> channels;
    Extensions extensions;
    std::vector<Words4> matrices;
};

} // namespace og::cuda

#endif
