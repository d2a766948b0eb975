/* The RSA_METHOD through which the default provider's code reaches the device. */
#ifndef OG_OPENSSL_RSA_METHOD_H
#define OG_OPENSSL_RSA_METHOD_H

#include <openssl/rsa.h>

/* For og_key_attach. Free it with RSA_meth_free after the last key. */
RSA_METHOD *og_rsa_method_new(void);

#endif
