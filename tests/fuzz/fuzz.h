/* What a fuzz target offers to libFuzzer, or else to seeded_main.c. A finding aborts. */
#ifndef OG_TESTS_FUZZ_H
#define OG_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define OG_REQUIRE(condition) ((condition) ? (void)0 : og_fuzz_fail(#condition))

static inline _Noreturn void og_fuzz_fail(const char *condition)
{
    fprintf(stderr, "Does not hold: %s\n", condition);
    abort();
}

struct og_fuzz_input {
    const uint8_t *data;
    size_t size;
};

/* Zeros follow the end. */
static inline uint8_t og_fuzz_byte(struct og_fuzz_input *input)
{
    if (input->size == 0)
        return 0;
    input->size--;
    return *input->data++;
}

/* Mostly 0 to 3, so that ids and tags meet; else a power of two, one less, or anything. */
static inline uint64_t og_fuzz_number(struct og_fuzz_input *input)
{
    uint8_t form = og_fuzz_byte(input);
    uint64_t number = 0;

    if (form < 240)
        return form % 4;
    if (form < 252)
        return (UINT64_C(1) << og_fuzz_byte(input) % 64) - form % 2;
    for (size_t i = 0; i < sizeof(number); i++)
        number = number << 8 | og_fuzz_byte(input);
    return number;
}

#endif
