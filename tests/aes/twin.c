#include "tests/aes/twin.h"

#include <stdlib.h>
#include <string.h>

#include "base/counter.h"

enum {
    SLACK_BYTES = 128,
};

static EVP_CIPHER_CTX *new_context(OSSL_LIB_CTX *library, const char *query)
{
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(library, "AES-256-CTR", query);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();

    if (cipher == NULL || !EVP_EncryptInit_ex2(context, cipher, NULL, NULL, NULL))
        abort();
    EVP_CIPHER_free(cipher);
    return context;
}

struct og_twin og_twin_new(OSSL_LIB_CTX *library, uint64_t seed)
{
    return (struct og_twin){new_context(library, "provider=gpu"),
                            new_context(library, "provider=default"), seed};
}

struct og_twin og_twin_started(OSSL_LIB_CTX *library, uint64_t seed)
{
    struct og_twin twin = og_twin_new(library, seed);
    uint8_t key_and_iv[48];

    og_test_random_bytes(&twin.seed, key_and_iv, sizeof(key_and_iv));
    if (!og_twin_init(&twin, key_and_iv, key_and_iv + 32))
        abort();
    return twin;
}

struct og_twin og_twin_copy(const struct og_twin *twin)
{
    struct og_twin copy = {EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_new(), ~twin->seed};

    if (!EVP_CIPHER_CTX_copy(copy.ours, twin->ours) ||
        !EVP_CIPHER_CTX_copy(copy.theirs, twin->theirs))
        abort();
    return copy;
}

void og_twin_free(struct og_twin *twin)
{
    EVP_CIPHER_CTX_free(twin->ours);
    EVP_CIPHER_CTX_free(twin->theirs);
}

bool og_twin_init(struct og_twin *twin, const uint8_t *key, const uint8_t *iv)
{
    int encrypts = (int)(og_test_random(&twin->seed) % 2);

    return EVP_CipherInit_ex2(twin->ours, NULL, key, iv, encrypts, NULL) &&
           EVP_CipherInit_ex2(twin->theirs, NULL, key, iv, encrypts, NULL);
}

static bool run_cipher(EVP_CIPHER_CTX *context, bool one_shot, uint8_t *output,
                       const uint8_t *input, int length)
{
    int written = -1;

    if (one_shot)
        return EVP_Cipher(context, output, input, length) == length;
    return EVP_CipherUpdate(context, output, &written, input, length) && written == length;
}

bool og_twin_update(struct og_twin *twin, size_t length)
{
    const size_t room = length + 2 * SLACK_BYTES;
    uint64_t choices = og_test_random(&twin->seed);
    size_t input_at = choices % 64 & (choices & 0x100 ? ~(size_t)0 : ~(size_t)15);
    size_t output_at = choices & 0x200 ? input_at : room + (input_at * 7 + 16) % 64;
    bool one_shot = length > 0 && (choices & 0xc00) == 0;
    uint8_t *ours = malloc(2 * room), *theirs = malloc(2 * room);

    for (size_t i = 0; i < 2 * room; i++)
        ours[i] = theirs[i] = (uint8_t)(choices >> 16) + (uint8_t)(i + (i >> 8));
    /* All of both buffers, so that a stray write or a changed input shows. */
    bool agree =
        run_cipher(twin->ours, one_shot, ours + output_at, ours + input_at, length) &&
        run_cipher(twin->theirs, one_shot, theirs + output_at, theirs + input_at, length) &&
        memcmp(ours, theirs, 2 * room) == 0;
    free(ours);
    free(theirs);
    return agree;
}

bool og_twin_run(struct og_twin *twin, size_t total)
{
    bool agree = true;

    while (agree && total > 0) {
        size_t scale = (size_t)OG_TWIN_LONGEST_UPDATE >> og_test_random(&twin->seed) % 23;
        size_t length = og_test_random(&twin->seed) % (scale + 1);
        length = length < total ? length : total;
        agree = og_twin_update(twin, length) && og_twin_states_agree(twin);
        total -= length;
    }
    return agree;
}

bool og_twin_states_agree(const struct og_twin *twin)
{
    EVP_CIPHER_CTX *contexts[] = {twin->ours, twin->theirs};
    uint8_t ivs[2][32];

    for (size_t i = 0; i < 2; i++)
        if (!EVP_CIPHER_CTX_get_updated_iv(contexts[i], ivs[i], 16) ||
            !EVP_CIPHER_CTX_get_original_iv(contexts[i], ivs[i] + 16, 16))
            return false;
    return memcmp(ivs[0], ivs[1], sizeof(ivs[0])) == 0 &&
           EVP_CIPHER_CTX_get_num(twin->ours) == EVP_CIPHER_CTX_get_num(twin->theirs);
}

void og_counter_near(uint64_t *seed, unsigned bits, size_t bytes, uint8_t counter[16])
{
    og_test_random_bytes(seed, counter, 16);
    memset(counter + 16 - bits / 8, 0xff, bits / 8);
    og_counter_after(counter, counter, -(int64_t)(og_test_random(seed) % bytes / 16 * 16));
}
