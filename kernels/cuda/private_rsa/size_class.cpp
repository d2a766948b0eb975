#include "kernels/cuda/private_rsa/size_class.h"

#include "kernels/cuda/rns/bounds.h"

namespace og::cuda {
namespace {

KernelInfo bulk_kernel(unsigned size_class, bool hopper)
{
    const KernelInfo tuned = hopper ? hopper_bulk_kernel(size_class) : KernelInfo{};
    return tuned.entry != nullptr ? tuned : portable_bulk_kernel(size_class);
}

void require_bounds(const char *broken)
{
    if (broken != nullptr)
        throw std::logic_error(broken);
}

} // namespace

LoadedKernel::LoadedKernel(const KernelInfo &info, const RnsBasis &basis) : info_(info)
{
    const EngineTables tables(basis, info.engine);
    require_bounds(broken_bound(basis, info.engine, tables.extensions));
    channels_ = device_copy(tables.channels);
    cofactor_words_ = device_copy(basis.cofactor_words);
    matrices_ = device_copy(tables.matrices);
    if (info.needs_one_key)
        require_bounds(broken_one_key_bound(basis));
    if (info.keyed_shape != nullptr) {
        const KeyedTables keyed(basis, *info.keyed_shape);
        require_bounds(broken_keyed_bound(basis, *info.keyed_shape, keyed));
        keyed_slots_ = device_copy(keyed.slots);
        keyed_matrix_ = device_copy(keyed.matrix);
    }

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
    config.gridDim = dim3((batch.count + batch.block_operations - 1) / batch.block_operations *
                          info_.blocks_per_operation);
    config.blockDim = dim3(info_.threads);
    config.dynamicSmemBytes = info_.shared_bytes;
    config.stream = stream;
    config.attrs = &priority;
    config.numAttrs = 1;

    batch.tables = {channels_.get(), cofactor_words_.get(), matrices_.get(), keyed_slots_.get(),
                    keyed_matrix_.get()};
    batch.frame_bytes = frame_bytes_;
    void *argument = &batch;
    return cudaLaunchKernelExC(&config, info_.entry, &argument);
}

PrivateClass::PrivateClass(unsigned size_class, bool hopper)
    : basis(kSizeClasses[size_class]), quick(quick_kernel(size_class), basis),
      bulk(bulk_kernel(size_class, hopper), basis)
{
    if (const KernelInfo info = keyed_kernel(size_class); info.entry != nullptr) {
        if (info.basis != size_class)
            roomy_basis.emplace(kSizeClasses[info.basis]);
        keyed.emplace(info, roomy_basis ? *roomy_basis : basis);
    }
    if (const KernelInfo info = one_key_bulk_kernel(size_class); hopper && info.entry != nullptr)
        one_key_bulk.emplace(info, basis);
}

PrivateImage PrivateClass::fill_key(const og_rsa_words &key, u32 *image) const
{
    const size_t words = KeyLayout(basis.size).words;
    if (!private_key_fill(basis, key, image))
        return {};
    if (!keyed)
        return {words, std::nullopt};

    const RnsBasis &keyed_basis = roomy_basis ? *roomy_basis : basis;
    const size_t start = roomy_basis ? words : 0;
    if (roomy_basis && !private_key_fill(keyed_basis, key, image + start))
        return {};
    const size_t seeds = start + KeyLayout(keyed_basis.size).words;
    keyed_seeds_fill(keyed_basis, key, image + seeds);
    return {seeds + size_t{2} * SeedLayout(keyed_basis.size).half_words, start};
}

} // namespace og::cuda
