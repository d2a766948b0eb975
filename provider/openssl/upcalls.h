/* The calls that the OpenSSL core lends to a provider, and how problems reach the user. */
#ifndef OG_OPENSSL_UPCALLS_H
#define OG_OPENSSL_UPCALLS_H

#include <stdbool.h>

#include <openssl/core_dispatch.h>

struct og_core {
    const OSSL_CORE_HANDLE *handle;
    const OSSL_DISPATCH *calls;
};

/* NULL if the table has no such function. */
const OSSL_DISPATCH *og_dispatch_find(const OSSL_DISPATCH *table, int function_id);

/* The typed function of a table that is known to have it. */
#define OG_FUNCTION(table, ID, name) OSSL_FUNC_##name(og_dispatch_find(table, OSSL_FUNC_##ID))

/* False in a program with a libcrypto of its own, whose objects ours must not touch. */
bool og_core_shares_libcrypto(const struct og_core *core);

/* The library context that is loading the provider. Needs a shared libcrypto. */
OSSL_LIB_CTX *og_core_library(const struct og_core *core);

/* A value from the provider's section of openssl.cnf, or NULL. */
const char *og_core_parameter(const struct og_core *core, const char *name);

/* Puts an error on the program's queue; `reason` is one of PROV_R_* or ERR_R_*. */
__attribute__((format(printf, 3, 4))) void og_core_raise(const struct og_core *core, int reason,
                                                         const char *format, ...);

/* For where OpenSSL would discard an error: one line on standard error. */
void og_print_problem(const char *problem);

#endif
