// The CUDA backend's C face: opening a device, and keeping exceptions on this side.
#include <cstdio>
#include <cstdlib>

#include <dlfcn.h>

#include "kernels/common/backends.h"
#include "kernels/cuda/runtime/device.h"

namespace og::cuda {
namespace {

constexpr int kOldestMajorVersion = 8;

// The machine lacks what is needed, so a new process would fare no better.
struct Absent : std::runtime_error {
    using std::runtime_error::runtime_error;
};

Device &device_of(og_backend *backend)
{
    return *static_cast<Device *>(backend);
}

og_key_outcome load_key(og_backend *backend, const og_key_numbers *numbers, og_device_key **key)
{
    try {
        return device_of(backend).load_key(*numbers, key);
    } catch (const DeviceError &error) {
        return error.code() == cudaErrorMemoryAllocation ? OG_KEY_NO_MEMORY : OG_KEY_DEVICE_ERROR;
    } catch (const std::bad_alloc &) {
        return OG_KEY_NO_MEMORY;
    }
}

void unload_key(og_backend *backend, og_device_key *key)
{
    try {
        device_of(backend).unload_key(key);
    } catch (const std::exception &) {
        // The cell is lost until the backend closes; the next launch reports a broken device.
    }
}

og_batch *acquire(og_backend *backend, og_batch_kind kind, unsigned size_class, size_t waiting)
{
    return device_of(backend).acquire(kind, size_class, waiting);
}

template <class AnySlot, class Batch, class Step>
og_batch_state advance(og_backend *backend, Batch *batch, Step step)
{
    AnySlot &slot = *static_cast<AnySlot *>(batch);
    try {
        step(device_of(backend), slot);
    } catch (const std::exception &error) {
        device_of(backend).fail(slot, error.what());
    }
    return slot.state;
}

void launch(og_backend *backend, og_batch *batch, size_t count)
{
    advance<Slot>(backend, batch,
                  [count](Device &device, Slot &slot) { device.launch(slot, count); });
}

og_batch_state poll(og_backend *backend, og_batch *batch)
{
    return advance<Slot>(backend, batch, [](Device &device, Slot &slot) { device.poll(slot); });
}

template <class AnySlot, class Batch>
void release(og_backend * /*backend*/, Batch *batch)
{
    AnySlot &slot = *static_cast<AnySlot *>(batch);
    slot.wipe();
    slot.in_use.store(false, std::memory_order_release);
}

void close(og_backend *backend)
{
    delete &device_of(backend);
}

const og_backend_calls kCalls = {load_key, unload_key, acquire, launch, poll, release<Slot>, close};

og_aes_memory *attach(og_backend *backend, void *address, size_t bytes,
                      char why_not[OG_BACKEND_TEXT_BYTES])
{
    try {
        device_of(backend).make_current();
        return new AesMemory(address, bytes);
    } catch (const std::exception &error) {
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "%s", error.what());
        return nullptr;
    }
}

void detach(og_backend *backend, og_aes_memory *memory)
{
    const std::unique_ptr<AesMemory> owned(static_cast<AesMemory *>(memory));
    try {
        device_of(backend).detach(*owned);
    } catch (const std::exception &) {
        // The next launch reports a broken device, and closing that unpins everything.
    }
}

og_aes_batch *aes_acquire(og_backend *backend)
{
    return device_of(backend).acquire_aes();
}

void aes_launch(og_backend *backend, og_aes_batch *batch, size_t count)
{
    advance<AesSlot>(backend, batch, [count](Device &device, AesSlot &slot) {
        device.make_current();
        slot.launch(count);
    });
}

og_batch_state aes_poll(og_backend *backend, og_aes_batch *batch)
{
    return advance<AesSlot>(backend, batch, [](Device &, AesSlot &slot) { slot.poll(); });
}

const og_aes_calls kAesCalls = {attach,     detach,   aes_acquire,
                                aes_launch, aes_poll, release<AesSlot>};

void send_ping(og_backend *backend)
{
    try {
        device_of(backend).make_current();
        device_of(backend).pinger().send();
    } catch (const std::exception &) {
        // The launch that follows reports a broken device.
    }
}

bool ping_has_returned(og_backend *backend)
{
    return device_of(backend).pinger().has_returned();
}

const og_ping_calls kPingCalls = {send_ping, ping_has_returned};

og_backend *open(int ordinal)
{
    // Without this, streams share 8 hardware queues and short batches wait behind long ones. The
    // driver reads it once, at the first call below.
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);

    // Before the runtime looks, which would remember the answer: a driver may be installed later.
    if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr)
        throw Absent(std::string("no NVIDIA driver: ") + dlerror());

    int devices = 0;
    const cudaError_t counted = cudaGetDeviceCount(&devices);
    if (counted == cudaErrorInsufficientDriver)
        throw std::runtime_error("the NVIDIA driver is older than this build's CUDA runtime");
    require(counted, "looking for devices");
    if (ordinal >= devices)
        throw Absent("no device " + std::to_string(ordinal) + " among " + std::to_string(devices));

    cudaDeviceProp properties = {};
    require(cudaGetDeviceProperties(&properties, ordinal), "describing the device");
    if (properties.major < kOldestMajorVersion)
        throw Absent(std::string(properties.name) + " has compute capability " +
                     std::to_string(properties.major) + "." + std::to_string(properties.minor) +
                     "; the kernels need 8.0");
    require(cudaSetDevice(ordinal), "opening the device");

    const bool hopper = properties.major == 9 && properties.minor == 0 &&
                        secure_getenv("OSSL_GPU_CUDA_PORTABLE") == nullptr;
    auto *device = new Device(ordinal, properties, hopper);
    device->calls = &kCalls;
    device->aes = &kAesCalls;
    device->ping = &kPingCalls;
    device->name = "cuda";
    snprintf(device->device, sizeof(device->device), "%s", properties.name);
    return device;
}

} // namespace
} // namespace og::cuda

og_backend *og_cuda_open(unsigned device, bool *start_failed, char why_not[OG_BACKEND_TEXT_BYTES])
{
    try {
        return og::cuda::open(static_cast<int>(device & INT32_MAX));
    } catch (const std::exception &error) {
        *start_failed = dynamic_cast<const og::cuda::Absent *>(&error) == nullptr;
        snprintf(why_not, OG_BACKEND_TEXT_BYTES, "%s", error.what());
        return nullptr;
    }
}
