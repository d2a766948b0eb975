// The compiled private-operation kernels, as the host sees them.
#ifndef OG_CUDA_PRIVATE_RSA_KERNELS_H
#define OG_CUDA_PRIVATE_RSA_KERNELS_H

#include "kernels/cuda/rns/keyed_layout.cuh"
#include "kernels/cuda/rns/tables.h"

namespace og::cuda {

struct KernelInfo {
    const void *entry; // takes a PrivateBatch; null where the class has no such kernel
    unsigned basis;    // the entry of kSizeClasses that it computes in
    EngineKind engine;
    // For one block:
    unsigned operations, threads, shared_bytes, stash_bytes;
    unsigned team_operations; // the part of a block that runs in step
    unsigned blocks_per_operation;
    const KeyedShape *keyed_shape; // null without the keyed engine
    bool needs_one_key;
    const char *name; // for og_batch
};

KernelInfo keyed_kernel(unsigned size_class);
KernelInfo one_key_bulk_kernel(unsigned size_class);
KernelInfo quick_kernel(unsigned size_class);
KernelInfo portable_bulk_kernel(unsigned size_class);
KernelInfo hopper_bulk_kernel(unsigned size_class);

} // namespace og::cuda

#endif
