/* The provider as loaded into one library context. It outlives its keys and operations. */
#ifndef OG_OPENSSL_INSTANCE_H
#define OG_OPENSSL_INSTANCE_H

#include <stdatomic.h>

#include "client/client.h"

enum {
    OG_PROBLEM_BYTES = OG_SETTING_ERROR_BYTES
};

struct og_instance {
    OSSL_LIB_CTX *library;
    struct og_client *client;
    RSA_METHOD *rsa_method;
    /* The context of the default provider in `library`; NULL until og_default_bind has succeeded.
     */
    void *_Atomic default_context;
    /* What looks like a public key may be half of a token's private one. See og_neighbours. */
    atomic_bool distrusts_public_keys;
    /* How often an operation was handed back to the provider that holds its key. */
    _Atomic uint64_t declined_keys;
    /* Why the settings were refused, or empty. Fixed once the provider has loaded. */
    char settings_problem[OG_PROBLEM_BYTES];
};

#endif
