/* A backend's peak rate, and its time for one RSA operation alone. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/backend/aes.h"
#include "tests/bench/backend/pipeline.h"

enum {
    EXIT_USAGE = 2,
    MOST_CASES = 256,
    MOST_KEYS = 100000,
    MOST_OPERATIONS = 1 << 30,
};

static const char usage[] =
    "Usage: backend_bench [OPTION]... CASE...\n"
    "Times a backend from host memory to host memory, and compares every result.\n\n"
    "A CASE is private:BITS or public:BITS, followed by any of\n"
    "  :keys=N        keys mixed in each batch (1)\n"
    "  :depth=N       operations outstanding (no limit)\n"
    "  :e=N           the public exponent (65537)\n"
    "or one of these, which count bytes of AES-256-CTR:\n"
    "  aes:host       on host memory, as the service does it\n"
    "  aes:device     on device memory\n"
    "  aes:unaligned  the same at odd addresses (CUDA)\n"
    "  aes:bus        no cipher: plain copies, each way at once (CUDA)\n\n"
    "  --backend B    auto, cuda or opencl (auto)\n"
    "  --seconds S    for each case (0.7)\n"
    "  --messages N   the fewest operations in a public case with no depth (1048576)\n"
    "  --batches N    in flight (24)\n"
    "  --workers N    threads that fill and compare (three quarters of the cores)\n"
    "  --json         one JSON object for each case, a line each\n";

struct bench_case {
    const char *name;
    struct og_pool_shape shape;
    size_t depth;
};

struct options {
    const char *backend;
    struct og_pipeline_plan plan;
    bool json;
};

struct figures {
    struct og_pipeline_result alone, stream;
    const char *failure;
};

static _Noreturn void refuse(const char *what, const char *text)
{
    fprintf(stderr, "backend_bench: bad %s \"%s\"\n%s", what, text, usage);
    exit(EXIT_USAGE);
}

/* Reads `prefix` and a number from 1 to `most`, and moves past them. */
static bool take_number(const char **text, const char *prefix, uint64_t most, uint64_t *number)
{
    size_t length = strlen(prefix);
    char *end;

    if (strncmp(*text, prefix, length) != 0 || strspn(*text + length, "0123456789") == 0)
        return false;
    uint64_t value = strtoull(*text + length, &end, 10);
    if (value == 0 || value > most)
        return false;
    *number = value;
    *text = end;
    return true;
}

static size_t parse_count(const char *option, const char *text, uint64_t most)
{
    const char *rest = text;
    uint64_t number;

    if (!take_number(&rest, "", most, &number) || *rest != '\0')
        refuse(option, text);
    return number;
}

static struct bench_case parse_case(const char *name)
{
    const uint64_t most_bits = 8 * OG_BACKEND_NUMBER_BYTES;
    uint64_t bits = 0, keys = 1, depth = MOST_OPERATIONS, e = 65537;
    const char *rest = name;
    bool is_private = take_number(&rest, "private:", most_bits, &bits);

    if (og_bench_is_aes_case(name))
        return (struct bench_case){.name = name};
    if (!is_private)
        take_number(&rest, "public:", most_bits, &bits);
    while (take_number(&rest, ":keys=", MOST_KEYS, &keys) ||
           take_number(&rest, ":depth=", MOST_OPERATIONS, &depth) ||
           take_number(&rest, ":e=", UINT64_MAX, &e))
        continue;
    if (*rest != '\0' || bits < OG_BACKEND_MIN_MODULUS_BITS || e % 2 == 0 || e == 1)
        refuse("case", name);
    enum og_batch_kind kind = is_private ? OG_BATCH_RSA_PRIVATE : OG_BATCH_RSA_PUBLIC;
    return (struct bench_case){name, {kind, (unsigned)bits, keys, e}, depth};
}

static double parse_seconds(const char *text)
{
    char *end;
    double seconds = strtod(text, &end);

    if (*end != '\0' || !(seconds > 0 && seconds <= 3600))
        refuse("--seconds", text);
    return seconds;
}

static struct options parse_options(int count, char **arguments)
{
    static const struct option known[] = {
        {"backend", required_argument, NULL, 'b'},  {"seconds", required_argument, NULL, 's'},
        {"messages", required_argument, NULL, 'm'}, {"batches", required_argument, NULL, 'n'},
        {"workers", required_argument, NULL, 'w'},  {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},           {NULL, 0, NULL, 0},
    };
    size_t workers = ((size_t)sysconf(_SC_NPROCESSORS_ONLN) * 3 + 1) / 4;
    struct options options = {"auto", {0.7, 1 << 20, 0, 24, workers < 16 ? workers : 16}, false};

    for (int option; (option = getopt_long(count, arguments, "", known, NULL)) != -1;) {
        if (option == 'b') {
            options.backend = optarg;
        } else if (option == 's') {
            options.plan.seconds = parse_seconds(optarg);
        } else if (option == 'm') {
            options.plan.least_operations = parse_count("--messages", optarg, MOST_OPERATIONS);
        } else if (option == 'n') {
            options.plan.batches = parse_count("--batches", optarg, OG_BACKEND_MAX_BATCHES);
        } else if (option == 'w') {
            options.plan.workers = parse_count("--workers", optarg, OG_PIPELINE_MAX_WORKERS);
        } else if (option == 'j') {
            options.json = true;
        } else {
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
        }
    }
    return options;
}

static struct figures measure(struct og_backend *backend, const struct bench_case *item,
                              struct og_pipeline_plan plan)
{
    struct figures figures = {0};
    struct og_pool pool;

    plan.depth = item->depth;
    if (item->shape.kind == OG_BATCH_RSA_PRIVATE || item->depth != MOST_OPERATIONS)
        plan.least_operations = 0;
    figures.failure = og_pool_open(&pool, backend, item->shape);
    if (figures.failure == NULL) {
        figures.alone = og_pipeline_alone(backend, &pool, plan.seconds / 7);
        figures.failure = figures.alone.failure;
    }
    if (figures.failure == NULL) {
        figures.stream = og_pipeline_stream(backend, &pool, plan);
        figures.failure = figures.stream.failure;
    }
    if (figures.failure == NULL && figures.alone.wrong + figures.stream.wrong > 0)
        figures.failure = "wrong results";
    og_pool_close(&pool, backend);
    return figures;
}

static void print_json_text(const char *text)
{
    for (; *text != '\0'; text++)
        printf(*text == '"' || *text == '\\' || (unsigned char)*text < ' ' ? "\\u%04x" : "%c",
               *text);
}

static void begin_json(const struct og_backend *backend, const char *name)
{
    printf("{\"case\":\"%s\",\"backend\":\"%s\",\"device\":\"", name, backend->name);
    print_json_text(backend->device);
}

static void print_aes(const struct og_backend *backend, const char *name, double rate, bool json)
{
    if (json) {
        begin_json(backend, name);
        printf("\",\"gb_per_s\":%.4f}\n", rate / 1e9);
    } else {
        printf("%-28s %9.3f GB\n", name, rate / 1e9);
    }
    fflush(stdout);
}

static void print_figures(const struct og_backend *backend, const char *name,
                          const struct figures *figures, bool json)
{
    const struct og_pipeline_result *stream = &figures->stream;

    if (json)
        begin_json(backend, name);
    if (figures->failure != NULL && json) {
        printf("\",\"error\":\"");
        print_json_text(figures->failure);
        puts("\"}");
    } else if (figures->failure != NULL) {
        printf("%-28s FAILED: %s (wrong: %zu of %zu alone, %zu of %zu streamed)\n", name,
               figures->failure, figures->alone.wrong, figures->alone.operations, stream->wrong,
               stream->operations);
    } else {
        if (!json)
            printf("%-28s", name);
        printf(json ? "\",\"rate\":%.1f,\"alone_us\":%.1f,\"verified\":%zu,\"batch_size\":%zu,"
                      "\"batch_us\":%.0f}\n"
                    : " %12.0f %10.1f %11zu %7zu %9.0f\n",
               (double)stream->operations / stream->seconds, figures->alone.seconds * 1e6,
               stream->operations, stream->operations / stream->batches,
               stream->batch_seconds / (double)stream->batches * 1e6);
    }
    fflush(stdout);
}

static struct og_backend *open_backend(const char *name)
{
    char note[2 * OG_BACKEND_TEXT_BYTES];
    struct og_backend *backend = og_backend_open(name, 0, note);

    if (backend == NULL) {
        fprintf(stderr, "backend_bench: no device: %s\n", note);
        exit(EXIT_FAILURE);
    }
    return backend;
}

int main(int count, char **arguments)
{
    struct options options = parse_options(count, arguments);
    struct bench_case cases[MOST_CASES];
    int case_count = count - optind;
    int status = EXIT_SUCCESS;

    if (case_count < 1 || case_count > MOST_CASES) {
        fprintf(stderr, "backend_bench: name 1 to %d cases\n%s", MOST_CASES, usage);
        return EXIT_USAGE;
    }
    for (int i = 0; i < case_count; i++)
        cases[i] = parse_case(arguments[optind + i]);

    struct og_backend *backend = open_backend(options.backend);
    if (!options.json)
        printf("%s (%s), %zu workers\n%-28s %12s %10s %11s %7s %9s\n", backend->device,
               backend->name, options.plan.workers, "case", "per second", "alone, us", "verified",
               "batch", "batch, us");
    for (int i = 0; i < case_count; i++) {
        if (backend->failure[0] != '\0') {
            backend->calls->close(backend);
            backend = open_backend(options.backend);
        }
        if (og_bench_is_aes_case(cases[i].name)) {
            double rate = og_bench_aes_case(backend, cases[i].name, options.plan.seconds);
            print_aes(backend, cases[i].name, rate, options.json);
            continue;
        }
        struct figures figures = measure(backend, &cases[i], options.plan);
        print_figures(backend, cases[i].name, &figures, options.json);
        if (figures.failure != NULL)
            status = EXIT_FAILURE;
    }
    backend->calls->close(backend);
    return status;
}
