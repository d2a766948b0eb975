/* Reading the lists in which providers describe their algorithms. */
#ifndef OG_OPENSSL_ALGORITHM_H
#define OG_OPENSSL_ALGORITHM_H

#include <stdbool.h>

#include <openssl/provider.h>

/* Whether that is one of its names. */
bool og_algorithm_is(const OSSL_ALGORITHM *algorithm, const char *name);

/* `property` is spelt "name=value". */
bool og_algorithm_has_property(const OSSL_ALGORITHM *algorithm, const char *property);

/* The default provider's list for one of OSSL_OP_*. It is constant, and never NULL. */
const OSSL_ALGORITHM *og_algorithms_of(const OSSL_PROVIDER *wrapped, int operation);

/* The first of that name in the list, or NULL. */
const OSSL_ALGORITHM *og_algorithm_find(const OSSL_ALGORITHM *algorithms, const char *name);

#endif
