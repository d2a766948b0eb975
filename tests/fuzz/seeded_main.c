/* Runs a fuzz target on repeatable random inputs, where there is no libFuzzer to guide it. */
#include "tests/fuzz/fuzz.h"
#include "tests/support/suite.h"

int main(void)
{
    uint8_t input[1024];
    uint64_t seed = 1;

    for (int run = 0; run < (og_test_is_full() ? 5000 : 200); run++) {
        size_t size = og_test_random(&seed) % sizeof(input);
        og_test_random_bytes(&seed, input, size);
        LLVMFuzzerTestOneInput(input, size);
    }
    return EXIT_SUCCESS;
}
