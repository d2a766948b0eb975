/*
 * Usage: soak_callers SOCKET BITS...
 *
 * Keeps callers of every kind at work until its input ends. Each line of input gets an answer once
 * all of them have had more work done on the device: "signatures" and their number so far.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/faults/callers.h"

static const char *service_socket;

static void every_result_is_right(void)
{
    char line[64];

    og_callers_start(service_socket);
    while (fgets(line, sizeof(line), stdin) != NULL && og_callers_work(OG_ON_THE_DEVICE)) {
        printf("\nsignatures %" PRIu64 "\n", og_callers_signatures());
        fflush(stdout);
    }
    CU_ASSERT(feof(stdin));
    CU_ASSERT(og_callers_stop());
}

int main(int count, char **arguments)
{
    static const struct og_test test = OG_TEST(every_result_is_right);

    if (count < 3) {
        fputs("Usage: soak_callers SOCKET BITS...\n", stderr);
        return EXIT_FAILURE;
    }
    service_socket = arguments[1];
    og_forget_overrides();
    for (int i = 2; i < count; i++)
        og_callers_add_keys((int)strtol(arguments[i], NULL, 10));
    og_reference = og_library_without_gpu("");
    return og_test_main("soak", &test, 1);
}
