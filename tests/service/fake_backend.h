/*
 * A device that misbehaves on request. Keys with e = 65537 get real RSA, so that it passes the
 * known-answer test. Any other key costs nothing: each byte is XORed with the low byte of n, and
 * in a private operation also with the low byte of p.
 */
#ifndef OG_TESTS_FAKE_BACKEND_H
#define OG_TESTS_FAKE_BACKEND_H

#include <stdatomic.h>

#include "service/service.h"

/* What the low byte of qinv makes of a cheap key. */
enum og_fake_key_kind {
    OG_FAKE_KEY_SOUND,
    OG_FAKE_KEY_INCONSISTENT,
    OG_FAKE_KEY_UNSUPPORTED,
    OG_FAKE_KEY_FAILS_CHECKS,
    OG_FAKE_KEY_TOO_BIG,
    OG_FAKE_KEY_BREAKS_DEVICE,
};

extern struct og_fake_device {
    _Atomic size_t batch_capacity;
    _Atomic int room; /* batches at once */
    _Atomic uint64_t latency_ns;
    _Atomic uint64_t ping_ns; /* a neighbour's turn; 0 when it opens means no pings at all */
    _Atomic bool is_gpu, missing, miscalculates, fails_next_batch, spaces_launches;
    _Atomic size_t bad_kernel_depth; /* if not 0, batches acquired at this depth go wrong */
    _Atomic bool holds_open, holds_loads, holds_batches;
    _Atomic bool holds_polls; /* and with them the scheduler */
    _Atomic int polls_held;
    _Atomic int batches_let_through; /* despite holds_batches */

    _Atomic int open_attempts, backends, keys, batches, cheap_loads;
    _Atomic int broken_rules; /* of kernels/backend.h, by the service */
} og_fake;

void og_fake_reset(void);
struct og_backend *og_fake_open(const char *name, unsigned device, char note[OG_NOTE_BYTES]);

#endif
