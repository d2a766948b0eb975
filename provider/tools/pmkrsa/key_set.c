/*
 * OpenSSL's PEM reader passes over a block that it does not recognise. A set that silently lost a
 * key would make files that the whole set cannot open, so the blocks are found here.
 */
#include "tools/pmkrsa/key_set.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/rsa.h>
#include <openssl/x509.h>

#include "tools/pmkrsa/complain.h"

enum {
    LARGEST_FILE = 32 << 20,
    LARGEST_BLOCK = 16384,
};

struct reading {
    struct og_key_set *set;
    const char *name;
    bool must_be_private;
    SHA256_CTX fingerprint;
};

/* Drops white space, and the zero bytes that UTF-16 adds to ASCII, and ends the text. */
static void squeeze(char *text, size_t length)
{
    size_t kept = 0;

    for (size_t i = 0; i < length; i++)
        if ((unsigned char)text[i] > ' ' && (unsigned char)text[i] < 0x80)
            text[kept++] = text[i];
    text[kept] = '\0';
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static EVP_PKEY *decode(const char *label, const char *base64, size_t length)
{
    uint8_t der[LARGEST_BLOCK];
    const uint8_t *cursor = der;
    EVP_PKEY *key = NULL;
    int size =
        length <= sizeof(der) ? EVP_DecodeBlock(der, (const uint8_t *)base64, (int)length) : 0;

    if (size > 0 && starts_with(label, "PUBLICKEY-"))
        key = d2i_PUBKEY(NULL, &cursor, size);
    else if (size > 0 && starts_with(label, "RSAPUBLICKEY-"))
        key = d2i_PublicKey(EVP_PKEY_RSA, NULL, &cursor, size);
    else if (size > 0)
        key = d2i_AutoPrivateKey(NULL, &cursor, size);
    explicit_bzero(der, sizeof(der));
    return key;
}

/* Returns what is wrong with the key, or NULL. */
static const char *add_row(struct reading *reading, struct og_row *row)
{
    struct og_key_set *set = reading->set;
    const RSA *rsa = EVP_PKEY_is_a(row->key, "RSA") ? EVP_PKEY_get0_RSA(row->key) : NULL;
    uint8_t n[OG_MOST_BITS / 8], e[8];

    if (rsa == NULL)
        return "is not an RSA encryption key";
    if (reading->must_be_private && RSA_get0_d(rsa) == NULL)
        return "is a public key, and decryption needs the private set";
    if (!og_is_key_size((unsigned long)RSA_bits(rsa)))
        return "does not have 2048 to 8192 bits, in a multiple of 64";
    if (set->width != 0 && set->width != (size_t)RSA_size(rsa))
        return "differs in size from the first";
    set->width = (size_t)RSA_size(rsa);
    if (!BN_is_odd(RSA_get0_n(rsa)) || !BN_is_odd(RSA_get0_e(rsa)) || BN_is_one(RSA_get0_e(rsa)) ||
        BN_bn2binpad(RSA_get0_e(rsa), e, sizeof(e)) < 0 ||
        BN_bn2binpad(RSA_get0_n(rsa), n, (int)set->width) < 0)
        return "needs an odd modulus, and an odd exponent from 3 to 2^64";
    og_modulus_init(&row->modulus, n, set->width / 8);
    for (const struct og_row *other = set->rows; other < row; other++)
        if (memcmp(other->modulus.n, row->modulus.n, set->width) == 0)
            return "repeats an earlier one";
    SHA256_Update(&reading->fingerprint, n, set->width);
    SHA256_Update(&reading->fingerprint, e, sizeof(e));
    return NULL;
}

/* `label` follows a BEGIN, and `end` is the next END. Returns what is wrong, or NULL. */
static const char *add_block(struct reading *reading, const char *label, const char *end)
{
    const char *body = label + strcspn(label, "-");
    struct og_row *row = &reading->set->rows[reading->set->count];

    body += strspn(body, "-");
    if (starts_with(label, "ENCRYPTED") || starts_with(body, "Proc-Type"))
        return "has a passphrase: remove that with `openssl pkey`";
    if (starts_with(label, "CERTIFICATE"))
        return "is a certificate: take its key with `openssl x509 -pubkey -noout`";
    row->key = body < end ? decode(label, body, (size_t)(end - body)) : NULL;
    if (row->key == NULL)
        return "is damaged, or is not a key";
    const char *fault = add_row(reading, row);
    if (fault != NULL)
        EVP_PKEY_free(row->key);
    return fault;
}

static bool parse(struct reading *reading, const char *text)
{
    static const char begin_mark[] = "-----BEGIN", end_mark[] = "-----END";
    struct og_key_set *set = reading->set;

    for (;; set->count++) {
        const char *begin = strstr(text, begin_mark), *end = strstr(text, end_mark);
        if (begin == NULL && end == NULL)
            return set->count > 0 || og_complain("%s holds no PEM key", reading->name);
        if (set->count == OG_MOST_KEYS)
            return og_complain("%s holds more than %d keys", reading->name, OG_MOST_KEYS);
        const char *fault = begin == NULL || end == NULL || end < begin
                                ? "lacks its BEGIN or END line"
                                : add_block(reading, begin + strlen(begin_mark), end);
        if (fault != NULL)
            return og_complain("key %zu of %s %s", set->count + 1, reading->name, fault);
        text = end + strlen(end_mark);
    }
}

bool og_key_set_read(struct og_key_set *set, struct og_input *input, bool must_be_private)
{
    char *text = malloc(LARGEST_FILE + 1);
    size_t length = 0;

    *set = (struct og_key_set){.rows = calloc(OG_MOST_KEYS, sizeof(*set->rows))};
    if (text == NULL || set->rows == NULL) {
        free(text);
        return og_complain("out of memory");
    }
    bool good =
        og_input_read(input, (uint8_t *)text, LARGEST_FILE + 1, &length) &&
        (length <= LARGEST_FILE || og_complain("%s is too large for a key set", input->name));
    if (good) {
        struct reading reading = {set, input->name, must_be_private, {.num = 0}};
        SHA256_Init(&reading.fingerprint);
        squeeze(text, length);
        good = parse(&reading, text);
        SHA256_Final(set->fingerprint, &reading.fingerprint);
    }
    OPENSSL_cleanse(text, length);
    free(text);
    return good;
}

void og_key_set_free(struct og_key_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        EVP_PKEY_free(set->rows[i].key);
    free(set->rows);
}
