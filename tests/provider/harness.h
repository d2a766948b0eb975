/* Library contexts with and without gpu.so, a private service, and the provider's counters. */
#ifndef OG_TESTS_HARNESS_H
#define OG_TESTS_HARNESS_H

#include <openssl/evp.h>
#include <openssl/provider.h>

#include "tests/support/suite.h"

/* Only the default and legacy providers. */
extern OSSL_LIB_CTX *og_reference;
/* The same with gpu preferred, and `offload = always`. */
extern OSSL_LIB_CTX *og_subject;

/* One key in each of the two contexts. */
struct og_pair {
    EVP_PKEY *reference, *subject;
};

struct og_work {
    uint64_t device_private, device_public, cpu;
};

/* Clears what the environment says about OpenSSL and the provider. */
void og_forget_overrides(void);
/* Does that, starts the service, makes both contexts and runs the tests. Returns the exit status.
 */
int og_provider_test_main(const char *suite, const struct og_test *tests, size_t count);

/* Where gpu.so and ossl-gpud are, and the socket of the running service. */
const char *og_module_folder(void);
const char *og_running_socket(void);

/* A new context, configured by the text of an openssl.cnf. */
__attribute__((format(printf, 1, 2))) OSSL_LIB_CTX *og_library_from_text(const char *format, ...);
/* A new context like og_subject, with more lines for the gpu section and the main section. */
OSSL_LIB_CTX *og_library_with_gpu(const char *gpu_lines, const char *main_lines);
/* A new context like og_subject, for the service on that socket. */
OSSL_LIB_CTX *og_library_on_socket(const char *socket);
OSSL_LIB_CTX *og_library_without_gpu(const char *main_lines);

/* What a context with "random = scripted_random" draws from now on. */
void og_script_randomness(OSSL_LIB_CTX *library, uint8_t *public_bytes, size_t public_length,
                          uint8_t *private_bytes, size_t private_length);

/* Otherwise only the last provider may put off its answer: see og_neighbours_survive_no_cache. */
bool og_openssl_lets_any_provider_defer(void);

/* NULL unless it is active. */
OSSL_PROVIDER *og_find_provider(OSSL_LIB_CTX *library, const char *name);
uint64_t og_counter(OSSL_LIB_CTX *library, const char *name);
struct og_work og_work_so_far(OSSL_LIB_CTX *library);
/* Whether exactly this much was done since `before`. Prints the counters if not. */
bool og_work_since_is(OSSL_LIB_CTX *library, struct og_work before, struct og_work expected);

/* `type` is "RSA" or "RSA-PSS". NULL if the provider refuses the numbers. */
EVP_PKEY *og_key_from_params(OSSL_LIB_CTX *library, const char *type, OSSL_PARAM *params);
/* Frees `rsa`. The caller frees the result with OSSL_PARAM_free. */
OSSL_PARAM *og_params_of(RSA *rsa);
/* The key that most tests use: 2048 bits, e = 65537. */
EVP_PKEY *og_plain_key(OSSL_LIB_CTX *library);

/* Frees `rsa`. */
struct og_pair og_pair_of(RSA *rsa);
void og_pair_free(struct og_pair pair);

#endif
