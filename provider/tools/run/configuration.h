/* The openssl.cnf that `run` and `enable` give a program: its own, with the provider added. */
#ifndef OG_TOOLS_RUN_CONFIGURATION_H
#define OG_TOOLS_RUN_CONFIGURATION_H

#include <stdbool.h>

struct og_addition {
    const char *program;  /* its name or its unit's, without a folder */
    const char *original; /* the file that it would have read, as it sees it; or NULL */
    const char *readable; /* the same file, as this process sees it */
    const char *module;
};

struct og_configuration {
    const char *problem; /* if not NULL, there is no text */
    const char *text;
};

/* The text includes no file of ours, so it stays valid after ossl-gpu is removed. */
struct og_configuration og_add_provider(const struct og_addition *addition);

/* What OpenSSL reads when OPENSSL_CONF is not set. */
const char *og_default_openssl_cnf(void);

/*
 * The module of this name that was built or installed with this program, or NULL. `hosts_folder` is
 * where its host looks for it, and `private_folder` is its place under any other prefix.
 */
const char *og_own_module(const char *name, const char *hosts_folder, const char *private_folder);
const char *og_own_provider(void);

#endif
