// Compiles only if every private kernel's shared memory fits the smallest card that may run it.
// The AES and public kernels assert their own.
#include "kernels/cuda/private_rsa/shapes.cuh"

namespace og::cuda {
namespace {

constexpr unsigned kHopperSharedBytes = 227 << 10;

template <template <unsigned> class Family, unsigned kClasses, unsigned kFirst = 0>
constexpr bool fits(unsigned most_bytes)
{
    if constexpr (kClasses == kFirst)
        return true;
    else
        return Family<kClasses - 1>::kSharedBytes <= most_bytes &&
               fits<Family, kClasses - 1, kFirst>(most_bytes);
}

static_assert(fits<KeyedKernel, kKeyedClassesEnd, kFirstKeyedClass>(kPortableSharedBytes));
static_assert(fits<QuickKernel, kPrivateClasses>(kPortableSharedBytes));
static_assert(fits<PortableBulkKernel, kPrivateClasses>(kPortableSharedBytes));
static_assert(fits<HopperBulkKernel, kWarpgroupClasses>(kHopperSharedBytes));
static_assert(OneKeyBulkKernel::kSharedBytes <= kHopperSharedBytes);

} // namespace
} // namespace og::cuda
