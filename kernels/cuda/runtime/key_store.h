// Device memory for keys. Freeing device memory waits for every running kernel, so cells are cut
// from chunks that stay until the store goes, and are reused by size. Thread-safe.
#ifndef OG_CUDA_RUNTIME_KEY_STORE_H
#define OG_CUDA_RUNTIME_KEY_STORE_H

#include <map>
#include <mutex>

#include "kernels/cuda/ptx/device_ops.cuh"
#include "kernels/cuda/runtime/resources.h"

namespace og::cuda {

// From pinned memory, in multiples of 16 bytes. The driver would put a small copy's bytes into its
// own command buffers, where they cannot be wiped; a kernel leaves only the addresses there.
cudaError_t launch_key_copy(u8 *to, const u8 *from, size_t bytes, cudaStream_t stream);

class KeyStore {
  public:
    static constexpr size_t kLargestCell = size_t{64} << 10;

    struct Cell {
        u8 *address; // aligned to 16 bytes
        size_t bytes;
    };

    KeyStore();
    ~KeyStore();
    KeyStore(const KeyStore &) = delete;
    KeyStore &operator=(const KeyStore &) = delete;

    // Returns once the image is on the device.
    Cell store(const void *image, size_t bytes);
    // Starts wiping the cell, and returns at once.
    void discard(Cell cell);

  private:
    Cell take_cell(size_t bytes);

    // Uploads and wipes share this stream, so a cell is wiped before its next key arrives.
    Stream stream_;
    PinnedArray<u8> zeros_;

    std::mutex uploading_; // guards the next three, and is held while waiting for the device
    PinnedArray<u8> staging_;
    std::vector<DeviceArray<u8>> chunks_;
    size_t unused_in_last_chunk_ = 0;

    std::mutex recycling_;
    std::map<size_t, std::vector<u8 *>> spare_cells_;
};

} // namespace og::cuda

#endif
