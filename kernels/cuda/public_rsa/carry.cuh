// Additions that hand a carry from one word to the next.
#ifndef OG_CUDA_PUBLIC_RSA_CARRY_CUH
#define OG_CUDA_PUBLIC_RSA_CARRY_CUH

#include "kernels/cuda/ptx/device_ops.cuh"

namespace og::cuda {

// The first step takes no carry in. On the device the carry is PTX's single flag, so a chain ends
// before the next begins; ptxas gives each its own predicate and then overlaps them. `first_` is
// known at compile time once loops are unrolled.
class CarryChain {
  public:
    OG_DEVICE u32 add(u32 a, u32 b);

    // high:low += a * b. ptxas makes the two halves one IMAD.WIDE.
    OG_DEVICE void add_product(u32 &low, u32 &high, u32 a, u32 b);

  private:
    bool first_ = true;
#ifndef __CUDA_ARCH__
    u32 carry_ = 0;
#endif
};

#ifdef __CUDA_ARCH__

OG_DEVICE u32 CarryChain::add(u32 a, u32 b)
{
    u32 sum;
    if (first_)
        asm volatile("add.cc.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    else
        asm volatile("addc.cc.u32 %0, %1, %2;" : "=r"(sum) : "r"(a), "r"(b));
    first_ = false;
    return sum;
}

OG_DEVICE void CarryChain::add_product(u32 &low, u32 &high, u32 a, u32 b)
{
    if (first_)
        asm volatile("mad.lo.cc.u32 %0, %1, %2, %0;" : "+r"(low) : "r"(a), "r"(b));
    else
        asm volatile("madc.lo.cc.u32 %0, %1, %2, %0;" : "+r"(low) : "r"(a), "r"(b));
    asm volatile("madc.hi.cc.u32 %0, %1, %2, %0;" : "+r"(high) : "r"(a), "r"(b));
    first_ = false;
}

#else

OG_DEVICE u32 CarryChain::add(u32 a, u32 b)
{
    const u64 sum = u64{a} + b + (first_ ? 0 : carry_);
    carry_ = static_cast<u32>(sum >> 32);
    first_ = false;
    return static_cast<u32>(sum);
}

OG_DEVICE void CarryChain::add_product(u32 &low, u32 &high, u32 a, u32 b)
{
    const u64 product = u64{a} * b;
    low = add(low, static_cast<u32>(product));
    high = add(high, static_cast<u32>(product >> 32));
}

#endif

} // namespace og::cuda

#endif
