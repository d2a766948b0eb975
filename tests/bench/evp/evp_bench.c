/* The loads on an EVP_PKEY that neither `openssl speed` nor `ossl-gpu bench` makes. */
#include "tests/bench/evp/evp_bench.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXIT_USAGE = 2,
    MOST_SECONDS = 3600,
    MOST_MESSAGES = 1 << 26,
};

static const char usage[] =
    "Usage: evp_bench LOAD, with the service's socket in OSSL_GPU_SOCKET. A LOAD is one of\n"
    "  signers COUNT WARM-UP SECONDS  blocking processes, without the provider and then with it\n"
    "  full-load SECONDS              the provider's cost where no device serves\n"
    "  small-load SECONDS             its cost for a load too small to offload\n"
    "  batch MESSAGES BITS            libosslgpu's RSA calls, for each padding\n";

static char provider_settings[256];

void og_evp_require(bool condition, const char *otherwise)
{
    if (!condition)
        errx(EXIT_FAILURE, "%s", otherwise);
}

struct og_signer og_signer_open(bool with_provider)
{
    og_forget_overrides();
    OSSL_LIB_CTX *library =
        with_provider ? og_library_with_gpu(provider_settings, "") : og_library_without_gpu("");
    EVP_PKEY *key = og_plain_key(library);
    struct og_signer signer = {library, EVP_PKEY_CTX_new_from_pkey(library, key, NULL),
                               EVP_PKEY_CTX_new_from_pkey(library, key, NULL)};

    og_evp_require(EVP_PKEY_sign_init(signer.signing) == 1 &&
                       EVP_PKEY_verify_init(signer.verifying) == 1,
                   "the key is refused");
    EVP_PKEY_free(key);
    return signer;
}

void og_signer_close(struct og_signer *signer)
{
    EVP_PKEY_CTX_free(signer->signing);
    EVP_PKEY_CTX_free(signer->verifying);
    OSSL_LIB_CTX_free(signer->library);
}

void og_signer_sign(const struct og_signer *signer, uint8_t message, uint8_t *signature)
{
    const uint8_t digest[OG_BENCH_DIGEST_BYTES] = {message};
    size_t length = OG_BENCH_SIGNATURE_BYTES;

    og_evp_require(EVP_PKEY_sign(signer->signing, signature, &length, digest, sizeof(digest)) == 1,
                   "signing failed");
}

void og_signer_verify(const struct og_signer *signer, uint8_t message, const uint8_t *signature)
{
    const uint8_t digest[OG_BENCH_DIGEST_BYTES] = {message};

    og_evp_require(EVP_PKEY_verify(signer->verifying, signature, OG_BENCH_SIGNATURE_BYTES, digest,
                                   sizeof(digest)) == 1,
                   "a signature is wrong");
}

static _Noreturn void refuse(void)
{
    fputs(usage, stderr);
    exit(EXIT_USAGE);
}

static double number(const char *text, double least, double most)
{
    char *end;
    double value = strtod(text, &end);

    if (end == text || *end != '\0' || !(value >= least && value <= most))
        refuse();
    return value;
}

static double seconds(const char *text)
{
    return number(text, 0.001, MOST_SECONDS);
}

int main(int count, char **arguments)
{
    const char *socket = getenv("OSSL_GPU_SOCKET");

    if (socket == NULL)
        refuse();
    snprintf(provider_settings, sizeof(provider_settings), "offload = auto\nsocket = %s", socket);
    if (count == 5 && strcmp(arguments[1], "signers") == 0)
        og_bench_signers((unsigned)number(arguments[2], 1, OG_BENCH_MOST_SIGNERS),
                         number(arguments[3], 0, MOST_SECONDS), seconds(arguments[4]));
    else if (count == 3 && strcmp(arguments[1], "full-load") == 0)
        og_bench_full_load(seconds(arguments[2]));
    else if (count == 3 && strcmp(arguments[1], "small-load") == 0)
        og_bench_small_load(seconds(arguments[2]));
    else if (count == 4 && strcmp(arguments[1], "batch") == 0)
        og_bench_batch((size_t)number(arguments[2], 1, MOST_MESSAGES),
                       (int)number(arguments[3], 1024, OG_BENCH_MOST_BITS));
    else
        refuse();
    return EXIT_SUCCESS;
}
