/*
 * Each input is a list of edits to a good file or key set, since random bytes would fail at the
 * header. pmkrsa's reader must accept only what was sealed, and write nothing that it refuses.
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <openssl/hmac.h>
#include <openssl/pem.h>

#include "tests/fuzz/fuzz.h"
#include "tests/support/keys.h"
#include "tools/pmkrsa/pipeline.h"

enum {
    KEYS = 2,
    PLAIN_BYTES = 500, /* three chunks */
    PATH_BYTES = 32,
    MOST_EDITS = 4,
};

struct text {
    size_t length;
    uint8_t bytes[4096];
};

static struct text key_text, plain, sealed;
static struct og_key_set keys;
static struct og_file sender;
static ossl_gpu *gpu;

static int hold(const struct text *text, char path[PATH_BYTES])
{
    int file = memfd_create("fuzz", MFD_CLOEXEC);

    OG_REQUIRE(write(file, text->bytes, text->length) == (ssize_t)text->length);
    snprintf(path, PATH_BYTES, "/proc/self/fd/%d", file);
    return file;
}

static bool read_keys(const struct text *text, struct og_key_set *set)
{
    char path[PATH_BYTES];
    int file = hold(text, path);
    struct og_input input;

    OG_REQUIRE(og_input_open(&input, path));
    bool good = og_key_set_read(set, &input, true);
    og_input_close(&input);
    close(file);
    return good;
}

static bool convert(struct og_file *file, bool encrypts, const struct text *from, struct text *to)
{
    char path[PATH_BYTES];
    int source = hold(from, path);
    struct og_output output = {.name = "output", .fd = memfd_create("output", MFD_CLOEXEC)};
    struct og_input input;

    og_file_init(file, &keys, gpu);
    OG_REQUIRE(og_input_open(&input, path));
    bool good = og_pipeline_run(file, encrypts, &input, &output);
    to->length = (size_t)pread(output.fd, to->bytes, sizeof(to->bytes), 0);
    og_input_close(&input);
    close(output.fd);
    close(source);
    return good;
}

static void make_originals(void)
{
    BIO *pem = BIO_new(BIO_s_mem());

    for (unsigned i = 0; i < KEYS; i++) {
        RSA *key = og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 2 * i);
        OG_REQUIRE(PEM_write_bio_RSAPrivateKey(pem, key, NULL, NULL, 0, NULL, NULL));
        RSA_free(key);
    }
    key_text.length = (size_t)BIO_read(pem, key_text.bytes, sizeof(key_text.bytes));
    BIO_free(pem);
    for (; plain.length < PLAIN_BYTES; plain.length++)
        plain.bytes[plain.length] = (uint8_t)(plain.length % 251);
    OG_REQUIRE(ossl_gpu_open((const char *[]){"offload", "never", NULL}, &gpu) == OSSL_GPU_OK);
    OG_REQUIRE(read_keys(&key_text, &keys) && convert(&sender, true, &plain, &sealed));
}

/* Every other one is where a number of the file begins. */
static size_t pick_place(struct og_fuzz_input *input)
{
    size_t place = og_fuzz_byte(input);

    place = place << 8 | og_fuzz_byte(input);
    return place % 2 == 0 ? OG_HEADER_BYTES + place / 2 % 12 * keys.width
                          : place / 2 % (sizeof(sealed.bytes) - keys.width);
}

static void edit(struct text *text, struct og_fuzz_input *input)
{
    for (unsigned edits = og_fuzz_byte(input) % (MOST_EDITS + 1); edits > 0; edits--) {
        uint8_t kind = og_fuzz_byte(input) % 4;
        size_t place = pick_place(input);
        if (kind == 0)
            text->bytes[place] = og_fuzz_byte(input);
        else if (kind == 1)
            text->length = place + (size_t)(og_fuzz_byte(input) % 2) * OG_TAG_BYTES;
        else if (kind == 2)
            memmove(text->bytes + place, text->bytes + pick_place(input), keys.width);
        else
            memset(text->bytes + place, (int)og_fuzz_number(input), keys.width);
    }
}

/* As the sender can, who knows the file key: a good tag lets the edits reach the arithmetic. */
static void renew_tag(struct text *file)
{
    static const uint8_t first_and_last[9] = {[8] = 1};
    uint8_t covered[sizeof(file->bytes) + sizeof(first_and_last)];
    const size_t head = sender.preamble_bytes;

    if (file->length < head + OG_TAG_BYTES)
        return;
    const size_t body = file->length - head - OG_TAG_BYTES;
    memcpy(covered, file->bytes, head);
    memcpy(covered + head, first_and_last, sizeof(first_and_last));
    memcpy(covered + head + sizeof(first_and_last), file->bytes + head, body);
    HMAC(EVP_sha256(), sender.key, sizeof(sender.key), covered,
         head + sizeof(first_and_last) + body, file->bytes + head + body, NULL);
}

static bool is_prefix(const struct text *part, const struct text *whole)
{
    return part->length <= whole->length && memcmp(part->bytes, whole->bytes, part->length) == 0;
}

static void try_file(struct og_fuzz_input *input, bool by_sender)
{
    struct text changed = sealed, opened;
    struct og_file file;

    edit(&changed, input);
    if (by_sender)
        renew_tag(&changed);
    bool intact = changed.length == sealed.length && is_prefix(&changed, &sealed);
    bool accepted = convert(&file, false, &changed, &opened);
    OG_REQUIRE(accepted == intact || (accepted && by_sender));
    OG_REQUIRE(accepted ? is_prefix(&opened, &plain) : opened.length == 0);
    OG_REQUIRE(!intact || opened.length == plain.length);
}

static void try_key_set(struct og_fuzz_input *input)
{
    struct text changed = key_text;
    struct og_key_set set;

    edit(&changed, input);
    if (read_keys(&changed, &set))
        OG_REQUIRE(set.count >= 1 && set.count <= KEYS && og_is_key_size(8 * set.width));
    og_key_set_free(&set);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct og_fuzz_input input = {data, size};
    uint8_t subject = og_fuzz_byte(&input) % 3;

    if (gpu == NULL)
        make_originals();
    if (subject == 2)
        try_key_set(&input);
    else
        try_file(&input, subject == 1);
    return 0;
}
