/* XOR with keystream, in the widest vectors that this CPU has. */
#ifndef OG_CLIENT_AES_XOR_H
#define OG_CLIENT_AES_XOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum og_xor_width {
    OG_XOR_PLAIN,
    OG_XOR_AVX2,
    OG_XOR_AVX512,
};

/*
 * `length` is whole blocks, and `output` is `input` or apart from it. `cold` says that they are too
 * large for the cache. Returns how many bytes were done.
 *
 * Wiped keystream would pass the input through, so this stops up to 64 bytes short of the first
 * 8 bytes of keystream that are all zero. Real keystream has those with probability 2^-64, and
 * nothing else about keystream or data affects the time.
 */
size_t og_xor(uint8_t *output, const uint8_t *input, const uint8_t *keystream, size_t length,
              bool cold);

/* The same in a width up to og_xor_widest. */
size_t og_xor_in(enum og_xor_width width, uint8_t *output, const uint8_t *input,
                 const uint8_t *keystream, size_t length, bool cold);
enum og_xor_width og_xor_widest(void);

#endif
