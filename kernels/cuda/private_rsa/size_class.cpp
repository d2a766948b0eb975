#include "kernels/cuda/private_rsa/size_class.h"

#include "kernels/cuda/rns/bounds.h"

namespace og::cuda {
namespace {

KernelInfo bulk_kernel(unsigned size_class, bool hopper)
{
    const KernelInfo tuned = hopper ? hopper_bulk_kernel(size_class) : KernelInfo{};
    return tuned.entry != nullptr ? tuned : portable_bulk_kernel(size_class);
}

} // namespace

LoadedKernel::LoadedKernel(const KernelInfo &info, const RnsBasis &basis) : info_(info)
{
    const EngineTables tables(basis, info.engine);
    if (const char *broken = broken_bound(basis, info.engine, tables.extensions))
        throw std::logic_error(broken);
    channels_ = device_copy(tables.channels);
    cofactor_words_ = device_copy(basis.cofactor_words);
    matrices_ = device_copy(tables.matrices);

    cudaFuncAttributes attributes = {};
    require(cudaFuncGetAttributes(&attributes, info.entry), "loading a kernel");
    frame_bytes_ = static_cast<unsigned>(attributes.localSizeBytes);

    int blocks = 0;
    require(cudaFuncSetAttribute(info.entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 static_cast<int>(info.shared_bytes)),
            "giving a kernel its shared memory");
    require(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                &blocks, info.entry, static_cast<int>(info.threads), info.shared_bytes),
            "sizing a kernel");
    require(blocks > 0 ? cudaSuccess : cudaErrorLaunchOutOfResources, "sizing a kernel");
    resident_operations_ = static_cast<unsigned>(blocks) * info.operations;
    require(cudaDeviceGetStreamPriorityRange(nullptr, &urgent_priority_), "reading priorities");
}

cudaError_t LoadedKernel::launch(PrivateBatch &batch, bool urgent, cudaStream_t stream) const
{
    cudaLaunchAttribute priority = {};
    priority.id = cudaLaunchAttributePriority;
    priority.val.priority = urgent ? urgent_priority_ : 0;

    cudaLaunchConfig_t config = {};
    config.gridDim = dim3((batch.count + batch.block_operations - 1) / batch.block_operations);
    config.blockDim = dim3(info_.threads);
    config.dynamicSmemBytes = info_.shared_bytes;
    config.stream = stream;
    config.attrs = &priority;
    config.numAttrs = 1;

    batch.tables = {channels_.get(), cofactor_words_.get(), matrices_.get()};
    batch.frame_bytes = frame_bytes_;
    void *argument = &batch;
    return cudaLaunchKernelExC(&config, info_.entry, &argument);
}

PrivateClass::PrivateClass(unsigned size_class, bool hopper)
    : basis(kSizeClasses[size_class]), quick(quick_kernel(size_class), basis),
      bulk(bulk_kernel(size_class, hopper), basis)
{
}

} // namespace og::cuda
