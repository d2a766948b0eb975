#include "kernels/cuda/aes/slot.h"

#include <algorithm>

#include "kernels/common/aes.h"

namespace og::cuda {
namespace {

using aes::BatchKernel;
using aes::Progress;

static_assert(AesSlot::kMostShares <= BatchKernel::kMostShares);

// Launches wait while the driver pins or unpins, so it gets a little at a time.
constexpr size_t kChunkBytes = size_t{4} << 20;

// Separately pinned chunks adjoin on the device only where it uses the host's addresses.
bool shares_host_addresses()
{
    int device = 0;
    int shares = 0;
    require(cudaGetDevice(&device), "describing the device");
    require(cudaDeviceGetAttribute(&shares, cudaDevAttrCanUseHostPointerForRegisteredMem, device),
            "describing the device");
    return shares != 0;
}

// So that the driver does not allocate pages while launches wait. Reading is enough for shared
// memory, and cannot race with its other users.
void fault_in(const volatile u8 *start, size_t length)
{
    constexpr size_t kSmallestPage = 4096;
    for (size_t offset = 0; offset < length; offset += kSmallestPage)
        static_cast<void>(start[offset]);
}

u8 *on_device(const og_aes_memory *memory, size_t offset)
{
    return memory != nullptr ? static_cast<const AesMemory *>(memory)->on_device(offset) : nullptr;
}

} // namespace

AesMemory::AesMemory(void *start, size_t length) : og_aes_memory{static_cast<u8 *>(start), length}
{
    const size_t step = shares_host_addresses() ? kChunkBytes : length;
    chunks.reserve(aes::divide_up(length, kChunkBytes));
    for (size_t offset = 0; offset < length; offset += step) {
        const size_t chunk = std::min(step, length - offset);
        fault_in(address + offset, chunk);
        require(cudaHostRegister(address + offset, chunk, cudaHostRegisterMapped),
                "pinning shared memory");
        chunks.emplace_back(address + offset);
    }
    void *mapped = nullptr;
    require(cudaHostGetDevicePointer(&mapped, start, 0), "mapping shared memory");
    device_address_ = static_cast<u8 *>(mapped);
}

AesSlot::AesSlot()
    : og_aes_batch{kMostJobs, kMostBytes, nullptr, OG_VERDICT_NONE}, stream_(new_stream()),
      pieces_(pinned_array<aes::Piece>(kMostPieces)),
      reports_(pinned_array<aes::ShareReports>(BatchKernel::kMostShares)),
      seats_(device_copy(std::vector<u32>(BatchKernel::kSeatWords))),
      kernel_(seats_.get(), reports_.get())
{
    jobs = jobs_.data();
    require(cudaFuncSetAttribute(aes::batch_entry(), cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 BatchKernel::kSharedBytes),
            "loading a kernel");
    require(cudaDeviceGetStreamPriorityRange(nullptr, &urgent_priority_), "reading priorities");
}

void AesSlot::launch(size_t count)
{
    if (const char *fault = og_aes_batch_fault(this, count))
        throw std::invalid_argument(fault);
    count_ = count;
    for (size_t i = 0; i < count; i++) {
        const og_aes_job &job = jobs_[i];
        memcpy(streams_[i].key, job.key, sizeof(job.key));
        streams_[i].span = {aes::Counter::from_bytes(job.counter),
                            on_device(job.source, job.source_offset),
                            on_device(job.destination, job.destination_offset), job.length};
    }

    kernel_.divide(pieces_.get(), streams_.data(), count, kMostShares);
    state = OG_BATCH_RUNNING;
    start_kernel();
}

void AesSlot::start_kernel()
{
    watch_.restart(std::chrono::steady_clock::now());

    // These few short blocks go ahead of the waves that bulk RSA keeps queued.
    cudaLaunchAttribute priority = {};
    priority.id = cudaLaunchAttributePriority;
    priority.val.priority = urgent_priority_;
    const cudaLaunchConfig_t config = {
        dim3(kernel_.blocks()), dim3(aes::kThreads), BatchKernel::kSharedBytes,
        stream_.get(),          &priority,           1};
    void *argument = &kernel_;
    require(cudaLaunchKernelExC(&config, aes::batch_entry(), &argument), "launching a batch");
}

void AesSlot::poll()
{
    if (state != OG_BATCH_RUNNING)
        return;
    Progress progress = Progress::running;
    const bool stopped = watch_.is_done(stream_.get(), std::chrono::steady_clock::now(), [&] {
        progress = kernel_.progress();
        return progress != Progress::running;
    });
    if (!stopped)
        return;
    if (progress != Progress::unchecked) {
        verdict = progress == Progress::agreed ? OG_VERDICT_GOOD : OG_VERDICT_CHECK_FAILED;
        state = OG_BATCH_DONE;
    } else if (cudaStreamQuery(stream_.get()) == cudaSuccess) {
        // If checkers have reported since, this launch finds no seat and ends.
        start_kernel();
    }
}

void AesSlot::wipe()
{
    explicit_bzero(jobs_.data(), sizeof(jobs_));
    explicit_bzero(streams_.data(), count_ * sizeof(aes::Piece));
    explicit_bzero(pieces_.get(), (count_ + kMostShares) * sizeof(aes::Piece));
    explicit_bzero(reports_.get(), kMostShares * sizeof(aes::ShareReports));
    verdict = OG_VERDICT_NONE;
    count_ = 0;
}

} // namespace og::cuda
