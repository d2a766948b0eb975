/* Shared by the reading of openssl.cnf and the trial of it. */
#ifndef OG_TOOLS_CHECK_OPENSSL_CNF_H
#define OG_TOOLS_CHECK_OPENSSL_CNF_H

#include "tools/check/program.h"

#define OG_OPENSSL_CNF "openssl.cnf"

/* Whether the file, as written, gives RSA to the provider. Reads the settings in it. */
bool og_check_openssl_cnf(struct og_program *program);

/* Empties OpenSSL's error queue, and returns the text of its first error, or "". */
const char *og_openssl_error(void);

/* OPENSSL_MODULES, or else OpenSSL's own. */
const char *og_module_folder(void);

/* A gpu.so in that folder, beside this program or under its prefix; or NULL. */
const char *og_find_module(void);

#endif
