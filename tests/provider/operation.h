/* Runs one EVP operation and records everything that a program could see of it. */
#ifndef OG_TESTS_OPERATION_H
#define OG_TESTS_OPERATION_H

#include "tests/provider/harness.h"

struct og_bytes {
    size_t length;
    uint8_t data[2200];
};

enum og_kind {
    OG_SIGN,
    OG_VERIFY,
    OG_RECOVER,
    OG_ENCRYPT,
    OG_DECRYPT,
    OG_DIGEST_SIGN,
    OG_DIGEST_VERIFY,
    OG_ENCAPSULATE,
    OG_DECAPSULATE,
    OG_DERIVE,
};

struct og_call {
    enum og_kind kind;
    const char *query;
    const char *digest; /* for the two digest kinds */
    /* "name:value ..." as for `pkeyutl -pkeyopt`; "tls:VERSION" selects the premaster padding. */
    const char *options;
    struct og_bytes input;
    struct og_bytes signature; /* for the two verify kinds */
    size_t room;               /* for the output; 0 is ample */
    bool size_query;
    bool in_place;
};

enum og_stage {
    OG_STAGE_INIT,
    OG_STAGE_OPTIONS,
    OG_STAGE_RUN,
};

struct og_outcome {
    enum og_stage stage; /* the last one reached */
    int status;
    struct og_bytes output;
    char errors[2048]; /* code, place and text of each */
};

/* Applies options in the form of og_call's, and returns the last status. */
int og_set_options(EVP_PKEY_CTX *context, const char *options);

/* Empties the error queue into the outcome. Safe in any thread and inside an async job. */
void og_run(OSSL_LIB_CTX *library, EVP_PKEY *key, const struct og_call *call,
            struct og_outcome *outcome);

/* Runs the call in both contexts, asserts that the outcomes are the same, and returns that. */
const struct og_outcome *og_compare(struct og_pair pair, const struct og_call *call);

/* Signs a message made from `seed` and compares with the reference context's signature. */
bool og_signs_like_reference(OSSL_LIB_CTX *library, EVP_PKEY *key, EVP_PKEY *reference,
                             uint64_t seed);

/*
 * From OpenSSL 3.4: starts to verify with an algorithm that the program fetched, and not OpenSSL.
 * Notes a skip, and returns NULL, before that version.
 */
EVP_PKEY_CTX *og_start_fetched_verification(OSSL_LIB_CTX *library, EVP_PKEY *key,
                                            const char *algorithm);

struct og_bytes og_seeded_bytes(uint64_t *seed, size_t length);
bool og_bytes_equal(const struct og_bytes *a, const struct og_bytes *b);

#endif
