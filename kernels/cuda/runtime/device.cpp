#include "kernels/cuda/runtime/device.h"

#include <algorithm>

#include <sys/random.h>

namespace og::cuda {
namespace {

static_assert(kPrivateClasses <= OG_BACKEND_SIZE_CLASSES &&
              kPublicClasses <= OG_BACKEND_SIZE_CLASSES);

// See PrivateQueues. Each is the last depth, per multiprocessor, at which backend_bench timed the
// quick kernel ahead on an H100: of Hopper's bulk kernel, and of the one for any card.
constexpr size_t kHopperQuickDepths[kPrivateClasses] = {12, 10, 4, 5, 2, 2, 1};
constexpr size_t kPortableQuickDepths[kPrivateClasses] = {12, 7, 4, 3, 2, 2, 1};
// Primes longer than this take tens of milliseconds.
constexpr unsigned kLongestShortPrimeWords = 64;

struct Key : og_device_key {
    KeyStore::Cell cell;
    const u32 *images[OG_BATCH_KINDS];
    const u32 *keyed_image;
    u64 e;
    u32 serial;
};

// Zeroes the stack below its caller, where earlier calls may have spilled secrets.
[[gnu::noinline]] void wipe_stack()
{
    u8 below[32 << 10];
    explicit_bzero(below, sizeof(below));
}

// Key material on the host, wiped on every path out.
struct KeyDraft {
    KeyDraft() = default;
    KeyDraft(const KeyDraft &) = delete;
    KeyDraft &operator=(const KeyDraft &) = delete;
    ~KeyDraft()
    {
        explicit_bzero(&words, sizeof(words));
        explicit_bzero(image, sizeof(image));
        wipe_stack();
    }

    og_rsa_words words;
    alignas(16) u32 image[KeyStore::kLargestCell / sizeof(u32)];
};

// The public image, at most a few numbers long, comes first.
static_assert(KeyLayout(kSizeClasses[kPrivateClasses - 1]).words + 8 * OG_KEY_WORDS <=
              KeyStore::kLargestCell / sizeof(u32));

size_t private_stride(unsigned size_class)
{
    return sizeof(u32) * 2 * kSizeClasses[size_class].prime_words;
}

KernelQueue private_queue(const LoadedKernel &kernel, unsigned size_class, size_t block_operations)
{
    const KernelInfo &info = kernel.info();
    KernelQueue queue;
    queue.block_operations = block_operations;
    queue.resident_operations = kernel.resident_operations() / info.operations * block_operations;
    queue.most_operations = Slot::kOperandBytes / private_stride(size_class);
    if (info.stash_bytes != 0)
        queue.most_operations = std::min(queue.most_operations,
                                         Slot::kStashBytes / info.stash_bytes * block_operations);
    queue.is_slow = kSizeClasses[size_class].prime_words > kLongestShortPrimeWords;
    return queue;
}

} // namespace

Device::Device(int ordinal, const cudaDeviceProp &properties, bool hopper)
    : og_backend{}, ordinal_(ordinal),
      admission_(static_cast<unsigned>(properties.multiProcessorCount))
{
    for (unsigned i = 0; i < kPrivateClasses; i++) {
        const PrivateClass &loaded = classes_.emplace_back(i, hopper);
        private_queues_[i] = {loaded.keyed ? private_queue(*loaded.keyed, i, 1) : KernelQueue(),
                              private_queue(loaded.quick, i, 1),
                              private_queue(loaded.bulk, i, loaded.bulk.info().team_operations),
                              private_queue(loaded.bulk, i, loaded.bulk.info().operations),
                              hopper ? kHopperQuickDepths[i] : kPortableQuickDepths[i]};
    }
    require(public_prepare(), "loading a kernel");
    for (unsigned i = 0; i < kPublicClasses; i++) {
        // Public batches are short, so only the number in flight limits them.
        public_queues_[i].most_operations = Slot::kOperandBytes / public_stride(i);
        public_queues_[i].resident_operations = public_queues_[i].most_operations;
    }
    require(cudaDeviceSynchronize(), "copying the tables");
    if (getrandom(arguments_.seed, sizeof(arguments_.seed), 0) != sizeof(arguments_.seed))
        throw std::runtime_error("getrandom gave no blinding seed");
}

Device::~Device()
{
    // A kernel goes on wiping its shared memory for a moment after its last verdict.
    cudaSetDevice(ordinal_);
    cudaDeviceSynchronize();
    explicit_bzero(&arguments_, sizeof(arguments_));
}

void Device::make_current() const
{
    int current = -1;
    if (cudaGetDevice(&current) != cudaSuccess || current != ordinal_)
        require(cudaSetDevice(ordinal_), "choosing the device");
}

og_key_outcome Device::load_key(const og_key_numbers &numbers, og_device_key **key)
{
    const auto draft = std::make_unique<KeyDraft>();
    const og_rsa_words &words = draft->words;
    const og_key_outcome outcome = og_rsa_words_read(&draft->words, &numbers);
    if (outcome != OG_KEY_LOADED)
        return outcome;

    auto loaded = std::make_unique<Key>();
    const unsigned public_size = public_class(words.modulus_words);
    const unsigned private_size = private_class(words);
    if (private_size == kPrivateClasses)
        return OG_KEY_UNSUPPORTED;
    loaded->size_class[OG_BATCH_RSA_PUBLIC] = public_size;
    loaded->size_class[OG_BATCH_RSA_PRIVATE] = private_size;
    loaded->e = words.e;
    loaded->serial = words.serial;

    const size_t public_words = public_key_bytes(public_size) / sizeof(u32);
    PrivateImage part = {};
    public_key_fill(public_size, words, draft->image);
    if (words.prime_words != 0) {
        part = classes_[private_size].fill_key(words, draft->image + public_words);
        if (part.words == 0)
            return OG_KEY_UNSUPPORTED;
    }

    make_current();
    loaded->cell = key_store_.store(draft->image, (public_words + part.words) * sizeof(u32));
    const auto *image = reinterpret_cast<const u32 *>(loaded->cell.address);
    loaded->images[OG_BATCH_RSA_PUBLIC] = image;
    loaded->images[OG_BATCH_RSA_PRIVATE] = words.prime_words != 0 ? image + public_words : nullptr;
    loaded->keyed_image = part.keyed ? image + public_words + *part.keyed : nullptr;
    *key = loaded.release();
    return OG_KEY_LOADED;
}

void Device::unload_key(og_device_key *key)
{
    const std::unique_ptr<Key> owned(static_cast<Key *>(key));
    make_current();
    key_store_.discard(owned->cell);
}

Slot *Device::acquire(og_batch_kind kind, unsigned size_class, size_t waiting)
{
    const bool is_private = kind == OG_BATCH_RSA_PRIVATE;
    KernelQueue &queue = is_private ? admission_.choose(private_queues_.at(size_class), waiting)
                                    : public_queues_.at(size_class);
    const size_t room = admission_.room(queue, waiting, Clock::now());
    if (room == 0 || (queue.is_slow && !unpin_gate_.admits_slow_batch()))
        return nullptr;

    for (Slot &slot : slots_) {
        if (slot.in_use.load(std::memory_order_acquire))
            continue;
        slot.in_use.store(true, std::memory_order_relaxed);
        slot.kind = kind;
        slot.size_class = size_class;
        slot.ticket.queue = &queue;
        slot.capacity = room;
        slot.stride = is_private ? private_stride(size_class) : public_stride(size_class);
        slot.count = 0;
        slot.kernel = nullptr;
        return &slot;
    }
    return nullptr;
}

cudaError_t Device::launch_private(Slot &slot)
{
    arguments_.keys = slot.key_images.get();
    arguments_.key_serials = slot.key_serials.get();
    arguments_.input = slot.input_words.get();
    arguments_.output = slot.output_words.get();
    arguments_.verdicts = slot.verdict_bytes.get();
    arguments_.stash = slot.stash.get();
    arguments_.count = static_cast<unsigned>(slot.count);
    arguments_.block_operations = static_cast<unsigned>(slot.ticket.queue->block_operations);
    arguments_.nonce++;
    arguments_.blinding_bits = 0;
    for (size_t i = 0; i < slot.count; i++)
        arguments_.blinding_bits |= static_cast<const Key *>(slot.keys[i])->e - 1;

    const PrivateClass &kernels = classes_[slot.size_class];
    const PrivateQueues &queues = private_queues_[slot.size_class];
    const KernelQueue *queue = slot.ticket.queue;
    const auto launch_on = [&](const LoadedKernel &kernel, bool urgent) {
        slot.kernel = kernel.info().name;
        return kernel.launch(arguments_, urgent, slot.stream.get());
    };
    if (queue == &queues.keyed) {
        for (size_t i = 0; i < slot.count; i++)
            slot.key_images[i] = static_cast<const Key *>(slot.keys[i])->keyed_image;
        return launch_on(*kernels.keyed, true);
    }
    if (queue == &queues.quick)
        return launch_on(kernels.quick, true);
    const bool one_key = queue == &queues.bulk && kernels.one_key_bulk &&
                         std::equal(slot.keys + 1, slot.keys + slot.count, slot.keys);
    return launch_on(one_key ? *kernels.one_key_bulk : kernels.bulk, false);
}

cudaError_t Device::launch_public(Slot &slot)
{
    const PublicBatch batch = {reinterpret_cast<const void *const *>(slot.key_images.get()),
                               slot.key_serials.get(),
                               slot.input,
                               reinterpret_cast<u8 *>(slot.output_words.get()),
                               slot.verdict_bytes.get(),
                               static_cast<unsigned>(slot.count)};
    return public_launch(slot.size_class, batch, slot.stream.get());
}

void Device::launch(Slot &slot, size_t count)
{
    const Clock::time_point now = Clock::now();
    slot.watch.restart(now);
    slot.ticket = admission_.start(*slot.ticket.queue, count, now);
    if (slot.ticket.queue->is_slow)
        unpin_gate_.slow_batch_started();
    slot.count = count;
    slot.verdicts_seen = 0;
    slot.state = OG_BATCH_RUNNING;
    for (size_t i = 0; i < count; i++) {
        const Key &key = *static_cast<const Key *>(slot.keys[i]);
        slot.key_images[i] = key.images[slot.kind];
        slot.key_serials[i] = key.serial;
    }

    make_current();
    require(slot.kind == OG_BATCH_RSA_PRIVATE ? launch_private(slot) : launch_public(slot),
            "launching a batch");
}

void Device::finish(Slot &slot, og_batch_state state, Clock::time_point now)
{
    slot.state = state;
    admission_.finish(slot.ticket, now);
    if (slot.ticket.queue->is_slow)
        unpin_gate_.slow_batch_finished();
}

void Device::poll(Slot &slot)
{
    const Clock::time_point now = Clock::now();
    if (slot.state == OG_BATCH_RUNNING && slot.is_done(now))
        finish(slot, OG_BATCH_DONE, now);
}

void Device::fail(Slot &slot, const char *reason)
{
    snprintf(failure, sizeof(failure), "%s", reason);
    finish(slot, OG_BATCH_FAILED, Clock::now());
}

void Device::detach(AesMemory &memory)
{
    make_current();
    unpin_gate_.unpin(memory.chunks);
}

AesSlot *Device::acquire_aes()
{
    for (AesSlot &slot : aes_slots_)
        if (!slot.in_use.exchange(true, std::memory_order_acquire))
            return &slot;
    return nullptr;
}

void Device::fail(AesSlot &slot, const char *reason)
{
    snprintf(failure, sizeof(failure), "%s", reason);
    slot.state = OG_BATCH_FAILED;
}

} // namespace og::cuda
