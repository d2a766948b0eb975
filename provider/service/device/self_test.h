/* The known-answer test that a device passes before it serves. */
#ifndef OG_SERVICE_DEVICE_SELF_TEST_H
#define OG_SERVICE_DEVICE_SELF_TEST_H

#include "base/must_use.h"
#include "kernels/aes_backend.h"
#include "service/service.h"

enum og_self_test_result {
    OG_SELF_TEST_PASSED,
    OG_SELF_TEST_WRONG,   /* the device gave an answer that OpenSSL does not */
    OG_SELF_TEST_TROUBLE, /* it gave none, and may do better another time */
    OG_SELF_TEST_HUNG,    /* a batch is still running, so the backend cannot be closed */
};

/* Unless it passes, `note` says why. */
OG_MUST_USE enum og_self_test_result og_self_test(struct og_backend *backend, uint64_t hang_ns,
                                                  char note[OG_NOTE_BYTES]);

/* The same for the cipher. A backend that cannot attach memory passes, and loses its `aes`. */
OG_MUST_USE enum og_self_test_result og_aes_self_test(struct og_backend *backend, uint64_t hang_ns,
                                                      char note[OG_NOTE_BYTES]);

/* Both nap until the batch has ended or the deadline has passed. */
enum og_batch_state og_await_batch(struct og_backend *backend, struct og_batch *batch,
                                   uint64_t deadline_ns);
enum og_batch_state og_await_aes_batch(struct og_backend *backend, struct og_aes_batch *batch,
                                       uint64_t deadline_ns);

#endif
