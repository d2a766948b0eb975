/*
 * Processes that sign with RSA-2048 and block, with about 50 us of other work after each signature,
 * as a service that issues tokens has. Every signature is compared with the default provider's.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/sha.h>

#include "base/wait.h"
#include "tests/bench/evp/evp_bench.h"

#define OTHER_WORK_NS (50 * OG_NS_PER_US)

enum {
    MESSAGES = 64,
    CALIBRATION_BYTES = 8192,
    MOST_WORK_BYTES = 1 << 20,
};

struct tally {
    uint64_t signatures, on_device;
};

static uint8_t expected[MESSAGES][OG_BENCH_SIGNATURE_BYTES];
static uint8_t work_input[MOST_WORK_BYTES];
static size_t work_bytes;

static void do_other_work(size_t bytes)
{
    SHA512(work_input, bytes, work_input);
}

/* The work is an amount, not a time, so that a core that has just slept pays for being cold. */
static size_t calibrate_work(void)
{
    uint64_t least_ns = UINT64_MAX;

    for (int i = 0; i < 1000; i++) {
        uint64_t began_ns = og_now_ns();
        do_other_work(CALIBRATION_BYTES);
        uint64_t took_ns = og_now_ns() - began_ns;
        least_ns = took_ns < least_ns ? took_ns : least_ns;
    }
    size_t bytes = CALIBRATION_BYTES * OTHER_WORK_NS / (least_ns + 1);
    og_evp_require(bytes <= MOST_WORK_BYTES, "the clock is too coarse");
    return bytes;
}

static uint64_t sign_until(const struct og_signer *signer, uint64_t end_ns)
{
    uint64_t count = 0;

    for (uint8_t signature[OG_BENCH_SIGNATURE_BYTES]; og_now_ns() < end_ns; count++) {
        og_signer_sign(signer, count % MESSAGES, signature);
        og_evp_require(memcmp(signature, expected[count % MESSAGES], OG_BENCH_SIGNATURE_BYTES) == 0,
                       "a signature is wrong");
        do_other_work(work_bytes);
    }
    return count;
}

static struct tally be_signer(bool with_provider, uint64_t began_ns, uint64_t ended_ns)
{
    const struct og_signer signer = og_signer_open(with_provider);

    sign_until(&signer, began_ns);
    uint64_t before = with_provider ? og_work_so_far(signer.library).device_private : 0;
    uint64_t count = sign_until(&signer, ended_ns);
    uint64_t after = with_provider ? og_work_so_far(signer.library).device_private : 0;
    return (struct tally){count, after - before};
}

static void measure(bool with_provider, unsigned signers, double warm_up, double seconds)
{
    struct tally *tallies = mmap(NULL, signers * sizeof(*tallies), PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const uint64_t began_ns = og_now_ns() + (uint64_t)(warm_up * 1e9);
    const uint64_t ended_ns = began_ns + (uint64_t)(seconds * 1e9);
    struct tally sum = {0};

    og_evp_require(tallies != MAP_FAILED, "no memory");
    for (unsigned i = 0; i < signers; i++) {
        if (fork() == 0) {
            tallies[i] = be_signer(with_provider, began_ns, ended_ns);
            _exit(EXIT_SUCCESS);
        }
    }
    for (unsigned i = 0; i < signers; i++) {
        int status = 0;
        og_evp_require(wait(&status) > 0 && status == 0, "a signer failed");
    }
    for (unsigned i = 0; i < signers; i++) {
        sum.signatures += tallies[i].signatures;
        sum.on_device += tallies[i].on_device;
    }
    og_evp_require(sum.signatures > 0, "the time was too short");
    printf("{\"rate\": %.1f, \"device_share\": %.3f, \"began\": %.6f, \"ended\": %.6f}\n",
           (double)sum.signatures / seconds, (double)sum.on_device / (double)sum.signatures,
           (double)began_ns / 1e9, (double)ended_ns / 1e9);
    fflush(stdout);
}

void og_bench_signers(unsigned signers, double warm_up, double seconds)
{
    struct og_signer reference = og_signer_open(false);

    for (size_t i = 0; i < MESSAGES; i++)
        og_signer_sign(&reference, (uint8_t)i, expected[i]);
    og_signer_close(&reference);
    work_bytes = calibrate_work();
    measure(false, signers, warm_up / 4, seconds);
    measure(true, signers, warm_up, seconds);
}
