/* On OpenSSL's plain SHA-256: its HKDF and HMAC cost several times the hashing in set-up. */
#include "schedule.h"

#include <string.h>

static const uint8_t zeros[OG_HASH_BYTES];

static void hash_keyed(const uint8_t *key, uint8_t pad, const uint8_t *data, size_t length,
                       uint8_t *digest)
{
    uint8_t block[SHA256_CBLOCK];
    SHA256_CTX hash;

    for (size_t i = 0; i < sizeof(block); i++)
        block[i] = pad ^ (i < OG_HASH_BYTES ? key[i] : 0);
    SHA256_Init(&hash);
    SHA256_Update(&hash, block, sizeof(block));
    SHA256_Update(&hash, data, length);
    SHA256_Final(digest, &hash);
}

static void hmac(const uint8_t *key, const uint8_t *data, size_t length, uint8_t *mac)
{
    uint8_t inner[OG_HASH_BYTES];

    hash_keyed(key, 0x36, data, length, inner);
    hash_keyed(key, 0x5c, inner, sizeof(inner), mac);
}

/* HKDF-Expand-Label, for at most one block. `context` is a hash or NULL. */
static void expand(const uint8_t *secret, const char *label, const uint8_t *context,
                   uint8_t *output, uint8_t length)
{
    uint8_t info[64] = {0, length}, block[OG_HASH_BYTES];
    char *text = (char *)info + 3;
    uint8_t *end = (uint8_t *)stpcpy(stpcpy(text, "tls13 "), label);

    info[2] = strlen(text);
    *end++ = context == NULL ? 0 : OG_HASH_BYTES;
    if (context != NULL)
        end = mempcpy(end, context, OG_HASH_BYTES);
    *end++ = 1;
    hmac(secret, info, end - info, block);
    memcpy(output, block, length);
}

static void key_direction(const struct og_schedule *schedule, const char *label,
                          struct og_direction *side)
{
    SHA256_CTX transcript = schedule->transcript;
    uint8_t hash[OG_HASH_BYTES];

    SHA256_Final(hash, &transcript);
    expand(schedule->secret, label, hash, side->secret, sizeof(side->secret));
    expand(side->secret, "key", NULL, side->key, sizeof(side->key));
    expand(side->secret, "iv", NULL, side->iv, sizeof(side->iv));
    side->sequence = 0;
}

static void extract_next(uint8_t *secret, const uint8_t *input)
{
    uint8_t empty[OG_HASH_BYTES], salt[OG_HASH_BYTES];
    SHA256_CTX nothing;

    SHA256_Init(&nothing);
    SHA256_Final(empty, &nothing);
    expand(secret, "derived", empty, salt, sizeof(salt));
    hmac(salt, input, OG_HASH_BYTES, secret);
}

void og_schedule_enter_handshake(struct og_schedule *schedule, const uint8_t shared[32])
{
    hmac(zeros, zeros, sizeof(zeros), schedule->secret);
    extract_next(schedule->secret, shared);
    key_direction(schedule, "c hs traffic", &schedule->client);
    key_direction(schedule, "s hs traffic", &schedule->server);
}

void og_schedule_enter_application(struct og_schedule *schedule)
{
    extract_next(schedule->secret, zeros);
    key_direction(schedule, "c ap traffic", &schedule->client);
    key_direction(schedule, "s ap traffic", &schedule->server);
}

void og_schedule_finished(const struct og_schedule *schedule, const struct og_direction *side,
                          uint8_t verify[OG_HASH_BYTES])
{
    SHA256_CTX transcript = schedule->transcript;
    uint8_t hash[OG_HASH_BYTES], key[OG_HASH_BYTES];

    SHA256_Final(hash, &transcript);
    expand(side->secret, "finished", NULL, key, sizeof(key));
    hmac(key, hash, sizeof(hash), verify);
}

bool og_record_crypt(EVP_CIPHER_CTX *cipher, struct og_direction *side, bool encrypt,
                     uint8_t *record, int length)
{
    uint8_t *text = record + OG_RECORD_HEADER_BYTES, *tag = text + length;
    uint8_t nonce[sizeof(side->iv)];
    int written;

    memcpy(nonce, side->iv, sizeof(nonce));
    for (size_t i = 0; i < sizeof(side->sequence); i++)
        nonce[sizeof(nonce) - 1 - i] ^= side->sequence >> 8 * i;
    side->sequence++;
    return EVP_CipherInit_ex2(cipher, NULL, side->key, nonce, encrypt, NULL) == 1 &&
           EVP_CipherUpdate(cipher, NULL, &written, record, OG_RECORD_HEADER_BYTES) == 1 &&
           EVP_CipherUpdate(cipher, text, &written, text, length) == 1 &&
           (encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, OG_TAG_BYTES, tag) == 1) &&
           EVP_CipherFinal_ex(cipher, tag, &written) == 1 &&
           (!encrypt || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, OG_TAG_BYTES, tag) == 1);
}
