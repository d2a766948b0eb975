/* What the library's own files know of a context, and how they report errors. */
#ifndef OG_LIBRARY_CONTEXT_H
#define OG_LIBRARY_CONTEXT_H

#include <openssl/evp.h>

#include "client/client.h"
#include "library/include/osslgpu.h"

struct ossl_gpu {
    _Atomic unsigned references; /* ossl_gpu_close drops one */
    struct og_client *client;
    /* For the CPU's share. It reads no openssl.cnf, so nothing in it resolves to the provider. */
    OSSL_LIB_CTX *library;
    EVP_CIPHER *aes;
    struct og_rsa_state *rsa;
    _Atomic uint64_t aes_ns_per_mib; /* in the last call that the device served */
};

/* Sets the thread's last error, and returns `status`. */
__attribute__((format(printf, 2, 3))) ossl_gpu_status og_library_fail(ossl_gpu_status status,
                                                                      const char *format, ...);

#endif
