#include "tools/bench/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/cores.h"

const char *const og_bench_operation_names[] = {"sign", "verify", "decrypt", "aes", NULL};
const char *const og_bench_offload_names[] = {"none", "auto", "always", NULL};

const char og_bench_usage[] =
    "Usage: ossl-gpu bench [OPTION]...\n"
    "Measures RSA through gpu.so, beside OpenSSL alone on one core and on all cores, and checks\n"
    "every result. With no option it measures AES too. A LIST is separated by commas.\n"
    "\n"
    "  --bits LIST         key sizes (2048,3072,4096)\n"
    "  --concurrency LIST  operations in progress at once (1,4,16,64,256,1024,4096)\n"
    "  --operation O       sign (default; PKCS#1 v1.5), verify, decrypt (OAEP), or aes, which\n"
    "                      heeds only --offload, --seconds, --warm-up, --no-baseline and --json\n"
    "  --offload LIST      always (default), auto, or none for the same callers without gpu.so\n"
    "  --seconds S         measured for each row (1)\n"
    "  --warm-up S         before each row (0.3)\n"
    "  --keys N            how many generated keys are mixed (1)\n"
    "  --key FILE          a PEM private key, in place of --bits and --keys\n"
    "  --rate N            offer N operations a second, evenly spaced, and time each from\n"
    "                      when it was due\n"
    "  --processes N       the most that callers are spread over (three quarters of the cores);\n"
    "                      callers that share a process are OpenSSL async jobs\n"
    "  --blocking          make them threads that wait\n"
    "  --relays PREFIX     process N, from 0, uses the socket PREFIXN: a relay to the service\n"
    "  --no-baseline       leave out OpenSSL on one core and on all cores\n"
    "  --json\n";

static const struct option known_options[] = {
    {"bits", required_argument, NULL, 'b'},
    {"concurrency", required_argument, NULL, 'c'},
    {"operation", required_argument, NULL, 'o'},
    {"offload", required_argument, NULL, 'f'},
    {"seconds", required_argument, NULL, 's'},
    {"warm-up", required_argument, NULL, 'w'},
    {"keys", required_argument, NULL, 'k'},
    {"key", required_argument, NULL, 'K'},
    {"rate", required_argument, NULL, 'r'},
    {"processes", required_argument, NULL, 'p'},
    {"relays", required_argument, NULL, 'R'},
    {"blocking", no_argument, NULL, 'B'},
    {"no-baseline", no_argument, NULL, 'n'},
    {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

/* Either a word, which stands for its position, or a number. */
struct item_form {
    const char *const *words;
    unsigned least, most;
};

static bool read_item(const char *text, size_t length, struct item_form form, unsigned *item)
{
    if (form.words != NULL) {
        for (*item = 0; form.words[*item] != NULL; ++*item)
            if (strlen(form.words[*item]) == length && memcmp(form.words[*item], text, length) == 0)
                return true;
        return false;
    }

    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *item = (unsigned)number;
    return isdigit((unsigned char)text[0]) && end == text + length && number >= form.least &&
           number <= form.most;
}

static bool read_list(const char *text, struct item_form form, struct og_bench_list *list)
{
    for (list->count = 0; list->count < OG_BENCH_LIST_ITEMS;) {
        size_t length = strcspn(text, ",");
        if (!read_item(text, length, form, &list->items[list->count++]))
            return false;
        if (text[length] == '\0')
            return true;
        text += length + 1;
    }
    return false;
}

static bool read_count(const char *text, unsigned most, unsigned *count)
{
    return read_item(text, strlen(text), (struct item_form){NULL, 1, most}, count);
}

static bool read_seconds(const char *text, double least, double *seconds)
{
    char *end;

    *seconds = strtod(text, &end);
    return end != text && *end == '\0' && *seconds >= least && *seconds <= 3600;
}

static const char *unless(bool accepted, const char *expected)
{
    return accepted ? NULL : expected;
}

/* Returns NULL, or else what the value should have been. */
static const char *set_option(struct og_bench_options *options, int letter, const char *value)
{
    const struct item_form operations = {.words = og_bench_operation_names};
    const struct item_form offloads = {.words = og_bench_offload_names};

    switch (letter) {
    case 'b':
        return unless(read_list(value, (struct item_form){NULL, 1024, 8192}, &options->bits),
                      "up to 32 sizes from 1024 to 8192");
    case 'c':
        return unless(read_list(value, (struct item_form){NULL, 1, 16384}, &options->concurrency),
                      "up to 32 numbers from 1 to 16384");
    case 'o':
        return unless(read_item(value, strlen(value), operations, &options->operation),
                      "sign, verify, decrypt or aes");
    case 'f':
        return unless(read_list(value, offloads, &options->offload), "always, auto or none");
    case 's':
        return unless(read_seconds(value, 0.01, &options->seconds), "0.01 to 3600");
    case 'w':
        return unless(read_seconds(value, 0, &options->warm_up), "0 to 3600");
    case 'k':
        return unless(read_count(value, 10000, &options->keys), "1 to 10000");
    case 'r':
        return unless(read_count(value, 100000000, &options->rate), "1 to 100000000");
    case 'p':
        return unless(read_count(value, OG_BENCH_MAX_PROCESSES, &options->processes), "1 to 1024");
    case 'R':
        options->relays = value;
        return NULL;
    case 'K':
        options->key_file = value;
        return NULL;
    default:
        options->blocking |= letter == 'B';
        options->baseline &= letter != 'n';
        options->json |= letter == 'j';
        options->help |= letter == 'h';
        return NULL;
    }
}

bool og_bench_options_read(struct og_bench_options *options, int count, char **arguments)
{
    bool shapes_keys = false;
    int letter, index = 0;

    *options = (struct og_bench_options){
        .bits = {{2048, 3072, 4096}, 3},
        .concurrency = {{1, 4, 16, 64, 256, 1024, 4096}, 7},
        .offload = {{OG_BENCH_ALWAYS}, 1},
        .keys = 1,
        .processes = (og_core_count() * 3 + 3) / 4,
        .seconds = 1,
        .warm_up = 0.3,
        .baseline = true,
    };
    while ((letter = getopt_long(count, arguments, "+", known_options, &index)) != -1) {
        if (letter == '?')
            return false;
        const char *expected = set_option(options, letter, optarg);
        if (expected != NULL) {
            fprintf(stderr, "ossl-gpu: --%s takes %s, not \"%s\"\n", known_options[index].name,
                    expected, optarg);
            return false;
        }
        shapes_keys |= letter == 'b' || letter == 'k';
    }
    if (optind < count)
        fprintf(stderr, "ossl-gpu: unexpected argument \"%s\"\n", arguments[optind]);
    else if (options->key_file != NULL && shapes_keys)
        fputs("ossl-gpu: --key cannot be combined with --bits or --keys\n", stderr);
    else
        return true;
    return false;
}
