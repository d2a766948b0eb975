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
#include "tests/provider/harness.h"

#define OTHER_WORK_NS (50 * OG_NS_PER_US)

enum {
    EXIT_USAGE = 2,
    MESSAGES = 64,
    SIGNATURE_BYTES = 256,
    MOST_SIGNERS = 256,
    CALIBRATION_BYTES = 8192,
    MOST_WORK_BYTES = 1 << 20,
};

struct tally {
    uint64_t signatures, on_device;
};

static uint8_t expected[MESSAGES][SIGNATURE_BYTES];
static uint8_t work_input[MOST_WORK_BYTES];
static size_t work_bytes;

static void require(bool condition, const char *otherwise)
{
    if (!condition) {
        fprintf(stderr, "signers_bench: %s\n", otherwise);
        exit(EXIT_FAILURE);
    }
}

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
    require(bytes <= MOST_WORK_BYTES, "the clock is too coarse");
    return bytes;
}

static EVP_PKEY_CTX *open_signer(OSSL_LIB_CTX *library)
{
    EVP_PKEY *key = og_plain_key(library);
    EVP_PKEY_CTX *signer = EVP_PKEY_CTX_new_from_pkey(library, key, NULL);

    require(EVP_PKEY_sign_init(signer) == 1, "the key is refused");
    EVP_PKEY_free(key);
    return signer;
}

static void sign(EVP_PKEY_CTX *signer, size_t message, uint8_t *signature)
{
    const uint8_t digest[SHA256_DIGEST_LENGTH] = {(uint8_t)message};
    size_t length = SIGNATURE_BYTES;

    require(EVP_PKEY_sign(signer, signature, &length, digest, sizeof(digest)) == 1,
            "signing failed");
}

static uint64_t sign_until(EVP_PKEY_CTX *signer, uint64_t end_ns)
{
    uint64_t count = 0;

    for (uint8_t signature[SIGNATURE_BYTES]; og_now_ns() < end_ns; count++) {
        sign(signer, count % MESSAGES, signature);
        require(memcmp(signature, expected[count % MESSAGES], SIGNATURE_BYTES) == 0,
                "a signature is wrong");
        do_other_work(work_bytes);
    }
    return count;
}

/* `settings` is NULL for a program without the provider. */
static struct tally be_signer(const char *settings, uint64_t began_ns, uint64_t ended_ns)
{
    OSSL_LIB_CTX *library =
        settings != NULL ? og_library_with_gpu(settings, "") : og_library_without_gpu("");
    EVP_PKEY_CTX *signer = open_signer(library);

    sign_until(signer, began_ns);
    uint64_t before = settings != NULL ? og_work_so_far(library).device_private : 0;
    uint64_t count = sign_until(signer, ended_ns);
    return (struct tally){count,
                          settings != NULL ? og_work_so_far(library).device_private - before : 0};
}

static void measure(const char *settings, long signers, double warm_up, double seconds)
{
    struct tally *tallies = mmap(NULL, MOST_SIGNERS * sizeof(*tallies), PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const uint64_t began_ns = og_now_ns() + (uint64_t)(warm_up * 1e9);
    const uint64_t ended_ns = began_ns + (uint64_t)(seconds * 1e9);
    struct tally sum = {0};

    require(tallies != MAP_FAILED, "no memory");
    for (long i = 0; i < signers; i++) {
        if (fork() == 0) {
            tallies[i] = be_signer(settings, began_ns, ended_ns);
            _exit(EXIT_SUCCESS);
        }
    }
    for (long i = 0; i < signers; i++) {
        int status = 0;
        require(wait(&status) > 0 && status == 0, "a signer failed");
    }
    for (long i = 0; i < signers; i++) {
        sum.signatures += tallies[i].signatures;
        sum.on_device += tallies[i].on_device;
    }
    require(sum.signatures > 0, "the time was too short");
    printf("{\"rate\": %.1f, \"device_share\": %.3f, \"began\": %.6f, \"ended\": %.6f}\n",
           (double)sum.signatures / seconds, (double)sum.on_device / (double)sum.signatures,
           (double)began_ns / 1e9, (double)ended_ns / 1e9);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    long signers = argc == 5 ? strtol(argv[2], NULL, 10) : 0;
    double warm_up = argc == 5 ? strtod(argv[3], NULL) : 0;
    double seconds = argc == 5 ? strtod(argv[4], NULL) : 0;
    char settings[256];

    if (signers < 1 || signers > MOST_SIGNERS || !(warm_up >= 0) || !(seconds > 0)) {
        fputs("Usage: signers_bench SOCKET SIGNERS WARM-UP SECONDS\n"
              "Prints a line without the provider, and then one with it.\n",
              stderr);
        return EXIT_USAGE;
    }
    og_forget_overrides();
    OSSL_LIB_CTX *reference = og_library_without_gpu("");
    EVP_PKEY_CTX *signer = open_signer(reference);
    for (size_t i = 0; i < MESSAGES; i++)
        sign(signer, i, expected[i]);
    EVP_PKEY_CTX_free(signer);
    OSSL_LIB_CTX_free(reference);
    work_bytes = calibrate_work();

    snprintf(settings, sizeof(settings), "offload = auto\nautostart = no\nsocket = %s\n", argv[1]);
    measure(NULL, signers, warm_up / 4, seconds);
    measure(settings, signers, warm_up, seconds);
    return EXIT_SUCCESS;
}
