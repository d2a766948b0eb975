#include "kernels/opencl/key.h"

#include <string.h>

#include "kernels/common/constant_time.h"
#include "kernels/common/montgomery.h"
#include "kernels/common/rsa_key.h"
#include "kernels/common/secret_memory.h"

_Static_assert(offsetof(struct og_cl_host_key, numbers) ==
                   offsetof(struct og_cl_host_key, head) + sizeof(struct og_cl_key),
               "an image is copied in one piece");

/* A class also serves public operations with a modulus of twice this length. */
static const size_t class_prime_words[OG_BACKEND_SIZE_CLASSES] = {16, 32,  48,  64,
                                                                  96, 128, 192, OG_KEY_WORDS};

static unsigned class_for(size_t prime_words)
{
    unsigned size_class = 0;
    while (class_prime_words[size_class] < prime_words)
        size_class++;
    return size_class;
}

static size_t image_bytes(size_t modulus_words, size_t prime_words)
{
    size_t words = OG_CL_MODULUS_NUMBERS * modulus_words + 2 * OG_CL_HALF_NUMBERS * prime_words;
    return sizeof(struct og_cl_key) + words * sizeof(uint32_t);
}

size_t og_cl_class_prime_words(unsigned size_class)
{
    return class_prime_words[size_class];
}

size_t og_cl_class_stride(unsigned size_class)
{
    size_t bytes = 2 * class_prime_words[size_class] * sizeof(uint32_t);
    return bytes < OG_BACKEND_NUMBER_BYTES ? bytes : OG_BACKEND_NUMBER_BYTES;
}

size_t og_cl_class_image_bytes(enum og_batch_kind kind, unsigned size_class)
{
    return image_bytes(og_cl_class_stride(size_class) / sizeof(uint32_t),
                       kind == OG_BATCH_RSA_PRIVATE ? class_prime_words[size_class] : 0);
}

/* Only the length is public. */
static void fill_half(uint32_t *numbers, const struct og_key_half *half, size_t words)
{
    memcpy(numbers + OG_CL_PRIME * words, half->prime, words * sizeof(uint32_t));
    og_montgomery_radix_squared(numbers + OG_CL_PRIME_RADIX_SQUARED * words, half->prime, words, 1);
    og_ct_subtract_word(numbers + OG_CL_EXPONENT_LESS_ONE * words, half->exponent, words, 1);
    memcpy(numbers + OG_CL_COEFFICIENT * words, half->coefficient, words * sizeof(uint32_t));
}

static struct og_cl_host_key *create_key(const struct og_rsa_words *words)
{
    size_t modulus_words = words->modulus_words + words->modulus_words % 2;
    size_t prime_words = words->prime_words;
    size_t bytes = image_bytes(modulus_words, prime_words);
    struct og_cl_host_key *key = og_secret_alloc(offsetof(struct og_cl_host_key, head) + bytes);
    if (key == NULL)
        return NULL;

    key->base.size_class[OG_BATCH_RSA_PRIVATE] = class_for(prime_words);
    key->base.size_class[OG_BATCH_RSA_PUBLIC] = class_for(modulus_words / 2);
    key->image_bytes[OG_BATCH_RSA_PRIVATE] = bytes;
    key->image_bytes[OG_BATCH_RSA_PUBLIC] = image_bytes(modulus_words, 0);
    key->head = (struct og_cl_key){words->e, modulus_words, prime_words, words->serial, 0};
    memcpy(key->numbers, words->n, modulus_words * sizeof(uint32_t));
    og_montgomery_radix_squared(key->numbers + OG_CL_MODULUS_RADIX_SQUARED * modulus_words,
                                words->n, modulus_words, words->modulus_words);
    og_montgomery_radix_power(key->numbers + OG_CL_MODULUS_RADIX_TO_E * modulus_words,
                              key->numbers + OG_CL_MODULUS_RADIX_SQUARED * modulus_words, words->n,
                              modulus_words, words->e);

    uint32_t *halves = key->numbers + OG_CL_MODULUS_NUMBERS * modulus_words;
    for (size_t side = 0; side < 2 && prime_words > 0; side++)
        fill_half(halves + side * OG_CL_HALF_NUMBERS * prime_words, &words->halves[side],
                  prime_words);
    return key;
}

enum og_key_outcome og_cl_load_key(struct og_backend *backend, const struct og_key_numbers *numbers,
                                   struct og_device_key **key)
{
    struct og_rsa_words words;
    (void)backend;

    enum og_key_outcome outcome = og_rsa_words_read(&words, numbers);
    if (outcome == OG_KEY_LOADED) {
        *key = (struct og_device_key *)create_key(&words);
        if (*key == NULL)
            outcome = OG_KEY_NO_MEMORY;
    }
    explicit_bzero(&words, sizeof(words));
    return outcome;
}

void og_cl_unload_key(struct og_backend *backend, struct og_device_key *key)
{
    struct og_cl_host_key *own = (struct og_cl_host_key *)key;
    (void)backend;

    og_secret_free(own,
                   offsetof(struct og_cl_host_key, head) + own->image_bytes[OG_BATCH_RSA_PRIVATE]);
}
