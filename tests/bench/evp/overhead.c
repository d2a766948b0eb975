/*
 * What the provider costs while the CPU does the work. One process alternates between a library
 * context with the provider and one without, so the machine's drift touches both alike.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/wait.h"
#include "tests/bench/evp/evp_bench.h"

enum {
    MESSAGE = 1,
    MOST_ROUNDS = 4096,
    /* With an operation of 0.5 ms for each side after each pause, under 2% of a core. */
    SMALL_LOAD_PAUSE_US = 20000,
    /* Enough that the median round includes one of the few operations that the provider times. */
    SMALL_LOAD_TURNS = 8,
};

struct side {
    struct og_signer signer;
    uint8_t signature[OG_BENCH_SIGNATURE_BYTES];
};

struct load {
    bool signs;
    unsigned burst;
    unsigned pause_us;
    unsigned turns; /* of each side in a round */
};

static struct side open_side(bool with_provider)
{
    struct side side = {.signer = og_signer_open(with_provider)};

    og_signer_sign(&side.signer, MESSAGE, side.signature);
    return side;
}

static double time_burst(struct side *side, const struct load *load)
{
    if (load->pause_us != 0)
        usleep(load->pause_us);
    uint64_t started_ns = og_now_ns();
    for (unsigned i = 0; i < load->burst; i++) {
        if (load->signs)
            og_signer_sign(&side->signer, MESSAGE, side->signature);
        else
            og_signer_verify(&side->signer, MESSAGE, side->signature);
    }
    return (double)(og_now_ns() - started_ns);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

static void measure(const struct load *load, double seconds)
{
    static double ratios[MOST_ROUNDS];
    struct side sides[2] = {open_side(false), open_side(true)};
    uint64_t end_ns = og_now_ns() + (uint64_t)(seconds * (double)OG_NS_PER_S);
    size_t rounds = 0;

    do {
        double times[2] = {0};
        for (size_t turn = 0; turn < (size_t)2 * load->turns; turn++)
            times[(turn + rounds) % 2] += time_burst(&sides[(turn + rounds) % 2], load);
        ratios[rounds++] = times[0] / times[1];
    } while (rounds < MOST_ROUNDS && og_now_ns() < end_ns);

    og_signer_verify(&sides[0].signer, MESSAGE, sides[1].signature);
    struct og_work work = og_work_so_far(sides[1].signer.library);
    og_evp_require(work.cpu > rounds * load->turns * load->burst &&
                       work.device_private + work.device_public == 0,
                   "the provider did not do all of this on the CPU");
    qsort(ratios, rounds, sizeof(*ratios), ascending);
    printf("{\"operation\": \"%s\", \"ratio\": %.3f, \"lower_quartile\": %.3f, "
           "\"upper_quartile\": %.3f}\n",
           load->signs ? "sign" : "verify", ratios[rounds / 2], ratios[rounds / 4],
           ratios[rounds * 3 / 4]);
    og_signer_close(&sides[0].signer);
    og_signer_close(&sides[1].signer);
}

void og_bench_full_load(double seconds)
{
    measure(&(struct load){.signs = true, .burst = 2, .turns = 1}, seconds);
    measure(&(struct load){.signs = false, .burst = 50, .turns = 1}, seconds);
}

void og_bench_small_load(double seconds)
{
    measure(&(struct load){true, 1, SMALL_LOAD_PAUSE_US, SMALL_LOAD_TURNS}, seconds);
}
