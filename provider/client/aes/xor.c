#include "client/aes/xor.h"

#include <string.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    BLOCK_BYTES = 16,
    LINE_BYTES = 64,
    PREFETCH_BYTES = 2048,
};

static size_t xor_plain(uint8_t *output, const uint8_t *input, const uint8_t *keystream,
                        size_t length)
{
    size_t done = 0;

    for (; done < length; done += BLOCK_BYTES) {
        uint64_t key[2], data[2];
        memcpy(key, keystream + done, sizeof(key));
        if (key[0] == 0 || key[1] == 0)
            break;
        memcpy(data, input + done, sizeof(data));
        data[0] ^= key[0];
        data[1] ^= key[1];
        memcpy(output + done, data, sizeof(data));
    }
    return done;
}

#ifdef __x86_64__

/* Hardware prefetchers stop at each page's end. A prefetch beyond a buffer does no harm. */
__attribute__((always_inline)) static inline void prefetch(const uint8_t *input,
                                                           const uint8_t *keystream, bool cold)
{
    _mm_prefetch((const char *)((uintptr_t)keystream + PREFETCH_BYTES), _MM_HINT_T0);
    /* The second-level cache can wait for more lines from DRAM at once than the first. */
    if (cold)
        _mm_prefetch((const char *)((uintptr_t)input + PREFETCH_BYTES), _MM_HINT_T1);
}

/* These two do whole lines. `bypass` stores past the cache, and needs an aligned output. */
__attribute__((target("avx2"))) static size_t xor_avx2(uint8_t *output, const uint8_t *input,
                                                       const uint8_t *keystream, size_t length,
                                                       bool cold, bool bypass)
{
    const __m256i zero = _mm256_setzero_si256();
    size_t done = 0;

    for (; length - done >= LINE_BYTES; done += LINE_BYTES) {
        const __m256i_u *key = (const __m256i_u *)(keystream + done);
        const __m256i_u *data = (const __m256i_u *)(input + done);
        __m256i low = _mm256_loadu_si256(key), high = _mm256_loadu_si256(key + 1);

        prefetch(input + done, keystream + done, cold);
        if (_mm256_movemask_epi8(
                _mm256_or_si256(_mm256_cmpeq_epi64(low, zero), _mm256_cmpeq_epi64(high, zero))))
            break;
        low = _mm256_xor_si256(low, _mm256_loadu_si256(data));
        high = _mm256_xor_si256(high, _mm256_loadu_si256(data + 1));
        if (bypass) {
            _mm256_stream_si256((__m256i *)(output + done), low);
            _mm256_stream_si256((__m256i *)(output + done) + 1, high);
        } else {
            _mm256_storeu_si256((__m256i_u *)(output + done), low);
            _mm256_storeu_si256((__m256i_u *)(output + done) + 1, high);
        }
    }
    return done;
}

__attribute__((target("avx512f"))) static size_t xor_avx512(uint8_t *output, const uint8_t *input,
                                                            const uint8_t *keystream, size_t length,
                                                            bool cold, bool bypass)
{
    size_t done = 0;

    for (; length - done >= LINE_BYTES; done += LINE_BYTES) {
        __m512i line = _mm512_loadu_si512(keystream + done);

        prefetch(input + done, keystream + done, cold);
        if (_mm512_testn_epi64_mask(line, line) != 0)
            break;
        line = _mm512_xor_si512(line, _mm512_loadu_si512(input + done));
        if (bypass)
            _mm512_stream_si512((__m512i *)(output + done), line);
        else
            _mm512_storeu_si512(output + done, line);
    }
    return done;
}

/* Returns where xor_plain goes on, which also finds out whether this stopped early. */
static size_t xor_wide(enum og_xor_width width, uint8_t *output, const uint8_t *input,
                       const uint8_t *keystream, size_t length, bool cold)
{
    /* A store across two lines costs more than a load does, so it is the output that is aligned. */
    size_t head = -(uintptr_t)output % LINE_BYTES / BLOCK_BYTES * BLOCK_BYTES;
    size_t done = xor_plain(output, input, keystream, head < length ? head : length);

    if (done < head)
        return done;
    /* Saves reading an output that is about to be overwritten. */
    bool bypass = cold && output != input && (uintptr_t)output % BLOCK_BYTES == 0;
    done += (width == OG_XOR_AVX512 ? xor_avx512 : xor_avx2)(
        output + done, input + done, keystream + done, length - done, cold, bypass);
    if (bypass)
        _mm_sfence();
    return done;
}

#endif

enum og_xor_width og_xor_widest(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return OG_XOR_AVX512;
    if (__builtin_cpu_supports("avx2"))
        return OG_XOR_AVX2;
#endif
    return OG_XOR_PLAIN;
}

size_t og_xor_in(enum og_xor_width width, uint8_t *output, const uint8_t *input,
                 const uint8_t *keystream, size_t length, bool cold)
{
    size_t done = 0;

#ifdef __x86_64__
    if (width != OG_XOR_PLAIN)
        done = xor_wide(width, output, input, keystream, length, cold);
#else
    (void)width;
    (void)cold;
#endif
    return done + xor_plain(output + done, input + done, keystream + done, length - done);
}

size_t og_xor(uint8_t *output, const uint8_t *input, const uint8_t *keystream, size_t length,
              bool cold)
{
    return og_xor_in(og_xor_widest(), output, input, keystream, length, cold);
}
