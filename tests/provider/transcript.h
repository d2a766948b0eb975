/* Calls everything that OpenSSL offers for a key, and writes down all that a program could see. */
#ifndef OG_TESTS_TRANSCRIPT_H
#define OG_TESTS_TRANSCRIPT_H

#include "tests/provider/operation.h"

struct og_transcript {
    OSSL_LIB_CTX *library; /* with "random = scripted_random" */
    const char *query;
    BIO *text;
    /* Picks one in `stride` of the combinations for encoders and decoders. */
    uint64_t seed;
    unsigned stride;
};

/* Adds a line, which ends with the error queue. Empties that, and rewinds the random bytes. */
__attribute__((format(printf, 2, 3))) void og_transcribe(struct og_transcript *transcript,
                                                         const char *format, ...);

/* A key's type and DER form, restrictions included. Frees the key, which may be NULL. */
void og_transcribe_result(struct og_transcript *transcript, const char *call, EVP_PKEY *key);

/* `other` is a different key from the same context. */
void og_transcribe_key(struct og_transcript *transcript, EVP_PKEY *key, EVP_PKEY *other);

/* Prints the first line that differs. Empties both. */
bool og_transcripts_agree(struct og_transcript *expected, struct og_transcript *actual);

#endif
