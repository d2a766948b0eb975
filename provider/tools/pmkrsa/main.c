/* pmkrsa: parallel multi-key RSA for files. */
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/pmkrsa/complain.h"
#include "tools/pmkrsa/pipeline.h"

enum {
    EXIT_USAGE = 2,
};

enum option_name {
    KEYS,
    BITS,
    FORCE,
    PUBOUT,
    OUT,
    KEY,
    IN,
    OPTIONS,
};

static const char usage[] =
    "Usage: pmkrsa keygen [--keys N] [--bits B] [--force] --out PRIVATE --pubout PUBLIC\n"
    "       pmkrsa encrypt --key PUBLIC [--in FILE] [--out FILE]\n"
    "       pmkrsa decrypt --key PRIVATE [--in FILE] [--out FILE]\n"
    "\n"
    "  --keys N   1 to 1024 keys (default: 16)\n"
    "  --bits B   2048 (default) to 8192 bits, in a multiple of 64\n"
    "  --force    replace files that exist; what was encrypted for the old keys is lost\n"
    "  --in FILE, --out FILE   \"-\" or none: standard input and output\n";

static bool read_options(int argc, char **argv, bool generates, const char *values[OPTIONS])
{
    static const struct option options[] = {
        {"keys", required_argument, NULL, KEYS}, {"bits", required_argument, NULL, BITS},
        {"force", no_argument, NULL, FORCE},     {"pubout", required_argument, NULL, PUBOUT},
        {"out", required_argument, NULL, OUT},   {"key", required_argument, NULL, KEY},
        {"in", required_argument, NULL, IN},     {0},
    };

    for (int name; (name = getopt_long(argc, argv, "+:", options, NULL)) != -1;) {
        if (name == ':')
            return og_complain("%s needs a value", argv[optind - 1]);
        if (name == '?' && optopt == FORCE)
            return og_complain("--force takes no value");
        if (name == '?')
            return optopt != 0 ? og_complain("there is no option -%c", optopt)
                               : og_complain("there is no option %s", argv[optind - 1]);
        if (generates ? name > OUT : name < OUT)
            return og_complain("%s does not take --%s", argv[0], options[name].name);
        values[name] = name == FORCE ? "" : optarg;
    }
    if (optind < argc)
        return og_complain("unexpected argument \"%s\"", argv[optind]);
    if (generates)
        return (values[OUT] != NULL && values[PUBOUT] != NULL) ||
               og_complain("keygen needs --out and --pubout");
    return values[KEY][0] != '\0' || og_complain("%s needs --key", argv[0]);
}

/* 0 for anything but digits. */
static unsigned long read_number(const char *text)
{
    return text[strspn(text, "0123456789")] == '\0' ? strtoul(text, NULL, 10) : 0;
}

static int generate(const char *const values[OPTIONS])
{
    const unsigned long keys = read_number(values[KEYS]), bits = read_number(values[BITS]);

    if (keys < 1 || keys > OG_MOST_KEYS)
        og_complain("--keys is \"%s\", not a number from 1 to %d", values[KEYS], OG_MOST_KEYS);
    else if (!og_is_key_size(bits))
        og_complain("--bits is \"%s\", not a multiple of 64 from %d to %d", values[BITS],
                    OG_FEWEST_BITS, OG_MOST_BITS);
    else
        return og_key_set_generate(keys, bits, values[OUT], values[PUBOUT], values[FORCE] != NULL)
                   ? EXIT_SUCCESS
                   : EXIT_FAILURE;
    return EXIT_USAGE;
}

/* A terminal or a socket carries one stream each way. The others give back what is written. */
static bool feeds(const struct og_output *output, const struct og_input *input)
{
    return og_same_place(&output->place, &input->place) && input->place.type != S_IFCHR &&
           input->place.type != S_IFSOCK;
}

/* Only a file that is opened by its name can be read twice. */
static bool are_separate(const struct og_input *keys, const struct og_input *input)
{
    return !og_same_place(&keys->place, &input->place) ||
           (keys->place.type == S_IFREG && !(keys->is_inherited && input->is_inherited)) ||
           og_complain("--key and --in cannot both be %s", input->name);
}

static bool is_safe(const struct og_input *keys, const struct og_input *input,
                    const struct og_output *output, bool encrypts)
{
    if (feeds(output, keys))
        return og_complain("the output would replace the key set, or be added to it");
    /* A file with a target takes its place only after the input has been read. */
    if (feeds(output, input) && output->target[0] == '\0')
        return og_complain("the output is redirected into the input");
    return !encrypts || !isatty(output->fd) ||
           og_complain("ciphertext is not written to a terminal: give --out, or redirect it");
}

static int convert(const char *const values[OPTIONS], bool encrypts)
{
    struct og_key_set keys = {0};
    struct og_input key_file, input = {.fd = -1, .interruption = -1};
    struct og_output output = {.fd = -1};
    struct og_file file;
    ossl_gpu *gpu = NULL;

    if (strcmp(values[KEY], "-") == 0 && strcmp(values[IN], "-") == 0) {
        og_complain("--key and --in cannot both be standard input");
        return EXIT_USAGE;
    }
    bool good =
        og_input_open(&key_file, values[KEY]) && og_input_locate(&input, values[IN]) &&
        are_separate(&key_file, &input) && og_key_set_read(&keys, &key_file, !encrypts) &&
        og_input_open(&input, values[IN]) &&
        og_output_open(&output, values[OUT] != NULL ? values[OUT] : "-",
                       encrypts ? OG_ANYONE : OG_OWNER_ONLY) &&
        is_safe(&key_file, &input, &output, encrypts) &&
        (ossl_gpu_open(NULL, &gpu) == OSSL_GPU_OK || og_complain("%s", ossl_gpu_last_error()));
    if (good) {
        og_file_init(&file, &keys, gpu);
        good = og_pipeline_run(&file, encrypts, &input, &output) && og_output_finish(&output) &&
               og_output_commit(&output);
        explicit_bzero(file.key, sizeof(file.key));
    }
    ossl_gpu_close(gpu);
    og_output_close(&output);
    og_input_close(&input);
    og_input_close(&key_file);
    og_key_set_free(&keys);
    return good ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* Asked before anything is opened: /dev/fd/3 would otherwise come to mean one of our own files. */
static bool names_no_closed_descriptor(const char *path)
{
    char target[PATH_MAX];
    bool is_descriptor = false;

    return path == NULL || !og_follow_links(path, target, &is_descriptor) || !is_descriptor ||
           access(target, F_OK) == 0 || og_complain("%s is not an open descriptor", path);
}

static int run(int argc, char **argv)
{
    const char *values[OPTIONS] = {[KEYS] = "16", [BITS] = "2048", [KEY] = "", [IN] = "-"};

    if (argc == 0) {
        og_complain("give a command: keygen, encrypt or decrypt");
        return EXIT_USAGE;
    }
    const bool generates = strcmp(argv[0], "keygen") == 0;
    const bool encrypts = strcmp(argv[0], "encrypt") == 0;
    if (!generates && !encrypts && strcmp(argv[0], "decrypt") != 0) {
        og_complain("there is no command \"%s\"", argv[0]);
        return EXIT_USAGE;
    }
    if (!read_options(argc, argv, generates, values))
        return EXIT_USAGE;
    for (enum option_name name = PUBOUT; name <= IN; name++)
        if (!names_no_closed_descriptor(values[name]))
            return EXIT_FAILURE;
    return generates ? generate(values) : convert(values, encrypts);
}

/* Otherwise a file that is opened later would take the number of a closed one, and its role. */
static void reserve_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/", O_PATH | O_CLOEXEC);
}

int main(int argc, char **argv)
{
    const char *last = argv[argc > 0 ? argc - 1 : 0];

    if ((argc == 2 || argc == 3) && (strcmp(last, "--help") == 0 || strcmp(last, "-h") == 0))
        return fputs(usage, stdout) < 0;
    if (argc == 2 && strcmp(last, "--version") == 0)
        return puts("pmkrsa " OG_VERSION) < 0;

    /* A core dump would hold keys and plaintext. A file size limit is an error like a full disk. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGXFSZ, SIG_IGN);
    reserve_standard_descriptors();
    int status = argc > 0 ? run(argc - 1, argv + 1) : EXIT_USAGE;
    if (status != EXIT_SUCCESS)
        og_print_complaint();
    if (status == EXIT_USAGE)
        fputs(usage, stderr);
    return status;
}
