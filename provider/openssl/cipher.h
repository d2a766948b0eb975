/* AES-256-CTR: the default provider's cipher, with long streams handed to the client. */
#ifndef OG_OPENSSL_CIPHER_H
#define OG_OPENSSL_CIPHER_H

#include <stdbool.h>

#include <openssl/core_dispatch.h>

/*
 * Takes the default provider's table as the one to wrap, and writes ours, with no terminator. False
 * if that lacks a function that ours call. Runs once in a process.
 */
bool og_cipher_fill(OSSL_DISPATCH *table, const OSSL_DISPATCH *original);

#endif
