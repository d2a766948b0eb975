/*
 * What the provider costs while the CPU does the work. One process alternates between a library
 * context with the provider and one without, so the machine's drift touches both alike.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/wait.h"
#include "tests/provider/harness.h"

enum {
    EXIT_USAGE = 2,
    DIGEST_BYTES = 32,
    SIGNATURE_BYTES = 256,
    MOST_ROUNDS = 4096,
    /* With an operation of 0.5 ms for each side after each pause, under 2% of a core. */
    SMALL_LOAD_PAUSE_US = 20000,
    /* Enough that the median round includes one of the few operations that the provider times. */
    SMALL_LOAD_TURNS = 8,
};

struct side {
    OSSL_LIB_CTX *library;
    EVP_PKEY *key;
    EVP_PKEY_CTX *signer, *verifier;
    uint8_t signature[SIGNATURE_BYTES];
};

struct load {
    bool signs;
    unsigned burst;
    unsigned pause_us;
    unsigned turns; /* of each side in a round */
};

static const uint8_t digest[DIGEST_BYTES] = {1, 2, 3};

static void require(bool condition, const char *otherwise)
{
    if (!condition) {
        fprintf(stderr, "overhead_bench: %s\n", otherwise);
        exit(EXIT_FAILURE);
    }
}

static void sign(struct side *side)
{
    size_t length = sizeof(side->signature);

    require(EVP_PKEY_sign(side->signer, side->signature, &length, digest, sizeof(digest)) == 1,
            "signing failed");
}

static void verify(const struct side *side, const uint8_t *signature)
{
    require(EVP_PKEY_verify(side->verifier, signature, SIGNATURE_BYTES, digest, sizeof(digest)) ==
                1,
            "a signature is wrong");
}

static struct side open_side(OSSL_LIB_CTX *library)
{
    struct side side = {.library = library, .key = og_plain_key(library)};

    side.signer = EVP_PKEY_CTX_new_from_pkey(library, side.key, NULL);
    side.verifier = EVP_PKEY_CTX_new_from_pkey(library, side.key, NULL);
    require(EVP_PKEY_sign_init(side.signer) == 1 && EVP_PKEY_verify_init(side.verifier) == 1,
            "the key is refused");
    sign(&side);
    return side;
}

static void close_side(struct side *side)
{
    EVP_PKEY_CTX_free(side->signer);
    EVP_PKEY_CTX_free(side->verifier);
    EVP_PKEY_free(side->key);
    OSSL_LIB_CTX_free(side->library);
}

static double time_burst(struct side *side, const struct load *load)
{
    if (load->pause_us != 0)
        usleep(load->pause_us);
    uint64_t started_ns = og_now_ns();
    for (unsigned i = 0; i < load->burst; i++) {
        if (load->signs)
            sign(side);
        else
            verify(side, side->signature);
    }
    return (double)(og_now_ns() - started_ns);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

static void measure(const struct load *load, const char *settings, double seconds)
{
    static double ratios[MOST_ROUNDS];
    struct side sides[2] = {open_side(og_library_without_gpu("")),
                            open_side(og_library_with_gpu(settings, ""))};
    uint64_t end_ns = og_now_ns() + (uint64_t)(seconds * (double)OG_NS_PER_S);
    size_t rounds = 0;

    do {
        double times[2] = {0};
        for (size_t turn = 0; turn < (size_t)2 * load->turns; turn++)
            times[(turn + rounds) % 2] += time_burst(&sides[(turn + rounds) % 2], load);
        ratios[rounds++] = times[0] / times[1];
    } while (rounds < MOST_ROUNDS && og_now_ns() < end_ns);

    verify(&sides[0], sides[1].signature);
    struct og_work work = og_work_so_far(sides[1].library);
    require(work.cpu > rounds * load->turns * load->burst &&
                work.device_private + work.device_public == 0,
            "the provider did not do all of this on the CPU");
    qsort(ratios, rounds, sizeof(*ratios), ascending);
    printf("{\"operation\": \"%s\", \"ratio\": %.3f, \"lower_quartile\": %.3f, "
           "\"upper_quartile\": %.3f}\n",
           load->signs ? "sign" : "verify", ratios[rounds / 2], ratios[rounds / 4],
           ratios[rounds * 3 / 4]);
    close_side(&sides[0]);
    close_side(&sides[1]);
}

int main(int argc, char **argv)
{
    double seconds = argc == 4 ? strtod(argv[3], NULL) : 0;
    char settings[256];
    bool small = argc > 1 && strcmp(argv[1], "small") == 0;

    if (!(seconds > 0) || (!small && strcmp(argv[1], "full") != 0)) {
        fputs("Usage: overhead_bench small|full SOCKET SECONDS\n", stderr);
        return EXIT_USAGE;
    }
    const struct load loads[] = {
        small ? (struct load){true, 1, SMALL_LOAD_PAUSE_US, SMALL_LOAD_TURNS}
              : (struct load){true, 2, 0, 1},
        {false, 50, 0, 1},
    };

    og_forget_overrides();
    snprintf(settings, sizeof(settings), "offload = auto\nautostart = no\nsocket = %s\n", argv[2]);
    for (size_t i = 0; i < (small ? 1 : OG_COUNT(loads)); i++)
        measure(&loads[i], settings, seconds);
    return EXIT_SUCCESS;
}
