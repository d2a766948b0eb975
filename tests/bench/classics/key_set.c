/* Writes a key set for pmkrsa from the test primes. Its keys share primes and protect nothing. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/pem.h>

#include "tests/support/keys.h"

enum {
    KEYS = 16
};

int main(int count, char **arguments)
{
    long bits = count == 4 ? strtol(arguments[1], NULL, 10) : 0;

    if (bits < OG_BACKEND_MIN_MODULUS_BITS || bits > 8 * OG_BACKEND_NUMBER_BYTES || bits % 2 != 0)
        errx(EXIT_FAILURE, "Usage: classics_key_set BITS PRIVATE PUBLIC");

    /* All are found first, so that an interrupted search leaves no short file. */
    EVP_PKEY *keys[KEYS];
    for (unsigned i = 0; i < KEYS; i++) {
        RSA *key = og_test_key((int)bits / 2, (int)bits / 2, OG_PRIME_RANDOM, RSA_F4, i);
        keys[i] = EVP_PKEY_new();
        if (keys[i] == NULL || !EVP_PKEY_assign_RSA(keys[i], key))
            errx(EXIT_FAILURE, "out of memory");
    }

    FILE *private_file = fopen(arguments[2], "we");
    FILE *public_file = fopen(arguments[3], "we");
    bool written = private_file != NULL && public_file != NULL;
    for (unsigned i = 0; i < KEYS; i++) {
        written = written &&
                  PEM_write_PrivateKey(private_file, keys[i], NULL, NULL, 0, NULL, NULL) &&
                  PEM_write_PUBKEY(public_file, keys[i]);
        EVP_PKEY_free(keys[i]);
    }
    if (!written || fclose(private_file) != 0 || fclose(public_file) != 0)
        err(EXIT_FAILURE, "writing %s and %s", arguments[2], arguments[3]);
    return EXIT_SUCCESS;
}
