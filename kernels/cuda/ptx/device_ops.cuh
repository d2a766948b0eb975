// What kernels use of the machine beyond plain C++. Outside nvcc these are declarations only: the
// tests define them over fibres and so run the kernels' own source on the host.
#ifndef OG_CUDA_PTX_DEVICE_OPS_CUH
#define OG_CUDA_PTX_DEVICE_OPS_CUH

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define OG_DEVICE __device__ __forceinline__
#define OG_HOST_DEVICE __host__ __device__ __forceinline__
#define OG_UNROLL _Pragma("unroll")
#define OG_UNROLL_BY_2 _Pragma("unroll 2")
#define OG_UNROLL_BY_16 _Pragma("unroll 16")
#define OG_NO_UNROLL _Pragma("unroll 1")
#else
#define OG_DEVICE inline
#define OG_HOST_DEVICE inline
#define OG_UNROLL
#define OG_UNROLL_BY_2
#define OG_UNROLL_BY_16
#define OG_NO_UNROLL
#endif

namespace og::cuda {

using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

constexpr unsigned kWarp = 32;

// The shared memory that every supported card gives a block: unasked, and on request.
constexpr unsigned kPlainSharedBytes = 48 << 10;
constexpr unsigned kPortableSharedBytes = 99 << 10;

struct alignas(8) Words2 {
    u32 word[2];
};

struct alignas(16) Words4 {
    u32 word[4];
};

#ifdef __CUDACC__

OG_DEVICE unsigned thread_index()
{
    return threadIdx.x;
}

OG_DEVICE unsigned block_index()
{
    return blockIdx.x;
}

OG_DEVICE unsigned multiprocessor_index()
{
    unsigned index;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(index));
    return index;
}

// The block's dynamic shared memory, aligned to 128 bytes.
OG_DEVICE u8 *shared_memory()
{
    extern __shared__ __align__(128) u8 dynamic_shared[];
    return dynamic_shared;
}

OG_DEVICE void sync_block()
{
    __syncthreads();
}

// A barrier for the block's first kThreads threads. Each warp may come to it from its own code,
// which PTX allows of `barrier` but not of `bar`. After a warp has sat these out, the racecheck of
// Compute Sanitizer reports false hazards across sync_block. To use it, have every warp come here.
template <unsigned kThreads>
OG_DEVICE void sync_first()
{
    asm volatile("barrier.sync 1, %0;" ::"n"(kThreads) : "memory");
}

OG_DEVICE void sync_warp()
{
    __syncwarp();
}

// The host sees this thread's earlier writes, and those ordered before them by a barrier, first.
OG_DEVICE void fence_host()
{
    __threadfence_system();
}

// All 32 lanes take part.
OG_DEVICE u32 shuffle(u32 value, unsigned source_lane)
{
    return __shfl_sync(~0U, value, static_cast<int>(source_lane));
}

OG_DEVICE u32 ballot(bool vote)
{
    return __ballot_sync(~0U, vote);
}

OG_DEVICE void atomic_or(u32 *word, u32 bits)
{
    atomicOr(word, bits);
}

// Returns what the word held.
OG_DEVICE u32 compare_and_swap(u32 *word, u32 expected, u32 desired)
{
    return atomicCAS(word, expected, desired);
}

// From global or host memory itself, whatever a register or a cache holds.
OG_DEVICE Words4 load_afresh(const Words4 *quad)
{
    Words4 value;
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(value.word[0]), "=r"(value.word[1]), "=r"(value.word[2]),
                   "=r"(value.word[3])
                 : "l"(__cvta_generic_to_global(quad))
                 : "memory");
    return value;
}

// Adds one, and returns what was there. A later turn sees what was written before an earlier one.
OG_DEVICE u32 take_turn(u32 *counter)
{
    u32 before;
    asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                 : "=r"(before)
                 : "l"(__cvta_generic_to_global(counter))
                 : "memory");
    return before;
}

// Tells the compiler that no store to shared memory changes what this points to.
OG_DEVICE const u32 *in_global_memory(const u32 *words)
{
    __builtin_assume(__isGlobal(words));
    return words;
}

OG_DEVICE void prefetch(const void *global)
{
    asm volatile("prefetch.global.L1 [%0];" ::"l"(__cvta_generic_to_global(global)));
}

// Zeroes this thread's stack frame, where the compiler may have spilled secrets. Nothing may
// follow.
OG_DEVICE void wipe_stack_frame(unsigned bytes)
{
    u64 frame;
    asm volatile("stacksave.u64 %0;" : "=l"(frame));
    OG_NO_UNROLL
    for (unsigned at = 0; at < bytes; at += sizeof(u32))
        asm volatile("st.local.u32 [%0], 0;" ::"l"(frame + at) : "memory");
}

// Nibble i of the selector picks byte i of the result from the eight bytes of high:low.
OG_DEVICE u32 permute_bytes(u32 low, u32 high, u32 selector)
{
    return __byte_perm(low, high, selector);
}

// Hides a value from the optimiser, so that arithmetic on a mask cannot become a branch.
OG_DEVICE u32 opaque(u32 value)
{
    asm("" : "+r"(value));
    return value;
}

// As PTX, because the compiler would keep widened copies of loop constants in registers.
OG_DEVICE u64 product(u32 a, u32 b)
{
    u64 wide;
    asm("mul.wide.u32 %0, %1, %2;" : "=l"(wide) : "r"(a), "r"(b));
    return wide;
}

OG_DEVICE u32 multiply_high(u32 a, u32 b)
{
    return __umulhi(a, b);
}

// a * b + c, written as the pair that ptxas fuses into one instruction.
OG_DEVICE u64 multiply_add(u32 a, u32 b, u64 c)
{
    u64 sum;
    asm("{ .reg .u32 low, high; mov.b64 {low, high}, %3; mad.lo.cc.u32 low, %1, %2, low;"
        "madc.hi.u32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
        : "=l"(sum)
        : "r"(a), "r"(b), "l"(c));
    return sum;
}

// Like multiply_add, where a and b are signed.
OG_DEVICE u64 signed_multiply_add(u32 a, u32 b, u64 c)
{
    u64 sum;
    asm("{ .reg .u32 low, high; mov.b64 {low, high}, %3; mad.lo.cc.s32 low, %1, %2, low;"
        "madc.hi.s32 high, %1, %2, high; mov.b64 %0, {low, high}; }"
        : "=l"(sum)
        : "r"(a), "r"(b), "l"(c));
    return sum;
}

#else

unsigned thread_index();
unsigned block_index();
unsigned multiprocessor_index();
u8 *shared_memory();
void sync_block();
void sync_first(unsigned threads);
void sync_warp();
void fence_host();
u32 shuffle(u32 value, unsigned source_lane);
u32 ballot(bool vote);
void atomic_or(u32 *word, u32 bits);

inline u32 permute_bytes(u32 low, u32 high, u32 selector)
{
    const u64 bytes = static_cast<u64>(high) << 32 | low;
    u32 result = 0;
    for (unsigned i = 0; i < 4; i++)
        result |= static_cast<u32>(bytes >> (8 * (selector >> (4 * i) & 7)) & 0xff) << (8 * i);
    return result;
}

inline u32 take_turn(u32 *counter)
{
    return (*counter)++;
}

template <unsigned kThreads>
void sync_first()
{
    sync_first(kThreads);
}

inline u32 compare_and_swap(u32 *word, u32 expected, u32 desired)
{
    const u32 held = *word;
    if (held == expected)
        *word = desired;
    return held;
}

inline Words4 load_afresh(const Words4 *quad)
{
    return *quad;
}

inline const u32 *in_global_memory(const u32 *words)
{
    return words;
}

inline void prefetch(const void * /*global*/) {}

inline u32 opaque(u32 value)
{
    asm("" : "+r"(value));
    return value;
}

inline u64 product(u32 a, u32 b)
{
    return static_cast<u64>(a) * b;
}

inline u32 multiply_high(u32 a, u32 b)
{
    return static_cast<u32>(product(a, b) >> 32);
}

inline u64 multiply_add(u32 a, u32 b, u64 c)
{
    return static_cast<u64>(a) * b + c;
}

inline u64 signed_multiply_add(u32 a, u32 b, u64 c)
{
    return static_cast<u64>(std::int64_t{static_cast<std::int32_t>(a)} *
                            static_cast<std::int32_t>(b)) +
           c;
}

#endif

OG_DEVICE u32 swap_bytes(u32 word)
{
    return permute_bytes(word, 0, 0x0123);
}

OG_DEVICE Words4 joined(const Words2 &first, const Words2 &second)
{
    return {{first.word[0], first.word[1], second.word[0], second.word[1]}};
}

// Byte i of word j becomes byte j of word i.
OG_DEVICE Words4 transposed(const Words4 &words)
{
    u32 pairs[4];
    Words4 result;
    OG_UNROLL
    for (unsigned i = 0; i < 4; i++)
        pairs[i] =
            permute_bytes(words.word[i & 2], words.word[i | 1], i % 2 == 0 ? 0x5140 : 0x7362);
    OG_UNROLL
    for (unsigned i = 0; i < 4; i++)
        result.word[i] =
            permute_bytes(pairs[i / 2], pairs[2 + i / 2], i % 2 == 0 ? 0x5410 : 0x7632);
    return result;
}

// The constant-time vocabulary: a mask is 0 or all ones.
OG_DEVICE u32 mask_of_bit(u32 bit)
{
    return opaque(0U - bit);
}

OG_DEVICE u32 select(u32 mask, u32 if_set, u32 if_clear)
{
    return (if_set & mask) | (if_clear & ~mask);
}

} // namespace og::cuda

#endif
