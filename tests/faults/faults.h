/* What a test and faulty_gpud share, in the file that OSSL_GPU_TEST_FAULTS names. */
#ifndef OG_TESTS_FAULTS_H
#define OG_TESTS_FAULTS_H

#include <stdatomic.h>
#include <stdint.h>

#define OG_FAULTS_VARIABLE "OSSL_GPU_TEST_FAULTS"

/* Each lasts until the test takes it back. */
enum og_fault {
    OG_FAULT_NONE,
    OG_FAULT_FAILS,         /* every batch fails, and the device does not open */
    OG_FAULT_OUT_OF_MEMORY, /* no key loads and no memory attaches */
    OG_FAULT_HANGS,         /* no batch ends */
    OG_FAULT_MISCALCULATES, /* private keys that load meanwhile give wrong results */
};

struct og_faults {
    _Atomic int fault;  /* enum og_fault */
    _Atomic int starts; /* of the program, also by its own exec */
    uint64_t hang_ns;   /* see og_service_options */
};

#endif
