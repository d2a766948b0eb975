#include "kernels/cuda/runtime/key_store.h"

namespace og::cuda {
namespace {

constexpr size_t kChunkBytes = size_t{16} << 20;
constexpr size_t kMostChunks = 48;
constexpr size_t kCellAlignment = 128;

// Its kernels go ahead of the batches that wait for a multiprocessor.
Stream new_urgent_stream()
{
    cudaStream_t stream = nullptr;
    int highest = 0;
    require(cudaDeviceGetStreamPriorityRange(nullptr, &highest), "reading priorities");
    require(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, highest),
            "creating a stream");
    return Stream(stream);
}

} // namespace

KeyStore::KeyStore()
    : stream_(new_urgent_stream()), zeros_(pinned_array<u8>(kLargestCell)),
      staging_(pinned_array<u8>(kLargestCell))
{
}

KeyStore::~KeyStore()
{
    cudaStreamSynchronize(stream_.get());
}

KeyStore::Cell KeyStore::take_cell(size_t bytes)
{
    {
        const std::lock_guard<std::mutex> lock(recycling_);
        std::vector<u8 *> &spare = spare_cells_[bytes];
        if (!spare.empty()) {
            u8 *address = spare.back();
            spare.pop_back();
            return {address, bytes};
        }
    }
    if (unused_in_last_chunk_ < bytes) {
        if (chunks_.size() == kMostChunks)
            throw DeviceError(cudaErrorMemoryAllocation, "storing a key");
        chunks_.push_back(device_array<u8>(kChunkBytes));
        unused_in_last_chunk_ = kChunkBytes;
    }
    unused_in_last_chunk_ -= bytes;
    return {&chunks_.back()[unused_in_last_chunk_], bytes};
}

KeyStore::Cell KeyStore::store(const void *image, size_t bytes)
{
    if (bytes > kLargestCell)
        throw DeviceError(cudaErrorMemoryAllocation, "staging a key");
    const std::lock_guard<std::mutex> lock(uploading_);
    const Cell cell = take_cell((bytes + kCellAlignment - 1) / kCellAlignment * kCellAlignment);

    memcpy(staging_.get(), image, bytes);
    cudaError_t result = launch_key_copy(cell.address, staging_.get(), cell.bytes, stream_.get());
    if (result == cudaSuccess)
        result = cudaStreamSynchronize(stream_.get());
    explicit_bzero(staging_.get(), bytes);
    if (result != cudaSuccess)
        discard(cell);
    require(result, "uploading a key");
    return cell;
}

void KeyStore::discard(Cell cell)
{
    // A copy, because a memset is a kernel and would queue behind the running batches. If it fails
    // the context is broken, and its memory goes when the backend is closed.
    cudaMemcpyAsync(cell.address, zeros_.get(), cell.bytes, cudaMemcpyHostToDevice, stream_.get());
    const std::lock_guard<std::mutex> lock(recycling_);
    spare_cells_[cell.bytes].push_back(cell.address);
}

} // namespace og::cuda
