#include "kernels/cuda/runtime/slot.h"

namespace og::cuda {

Slot::Slot()
    : og_batch{}, stream(new_stream()), input_words(pinned_array<u32>(kOperandBytes / sizeof(u32))),
      output_words(pinned_array<u32>(kOperandBytes / sizeof(u32))),
      key_images(pinned_array<const u32 *>(kMostOperations)),
      key_serials(pinned_array<u32>(kMostOperations)),
      verdict_bytes(pinned_array<u8>(kMostOperations)),
      stash(device_array<u32>(kStashBytes / sizeof(u32))), key_handles(kMostOperations)
{
    keys = key_handles.data();
    input = reinterpret_cast<u8 *>(input_words.get());
    output = reinterpret_cast<const u8 *>(output_words.get());
    verdicts = verdict_bytes.get();
    require(cudaMemsetAsync(stash.get(), 0, kStashBytes, stream.get()), "clearing device memory");
}

bool Slot::is_done(Clock::time_point now)
{
    return watch.is_done(stream.get(), now, [this] {
        // Acquire: pairs with the kernel's fence before each verdict.
        while (verdicts_seen < count &&
               __atomic_load_n(&verdicts[verdicts_seen], __ATOMIC_ACQUIRE) != OG_VERDICT_NONE)
            verdicts_seen++;
        return verdicts_seen == count;
    });
}

void Slot::wipe()
{
    // A batch that was never launched may have been filled to any depth.
    explicit_bzero(input, (count != 0 ? count : capacity) * stride);
    // A public result is a padded digest or a ciphertext, and still tells of a caller's data.
    explicit_bzero(output_words.get(), count * stride);
    memset(verdict_bytes.get(), OG_VERDICT_NONE, count);
}

} // namespace og::cuda
