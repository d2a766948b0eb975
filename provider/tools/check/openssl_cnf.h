/* Shared by the reading of openssl.cnf and the trial of it. */
#ifndef OG_TOOLS_CHECK_OPENSSL_CNF_H
#define OG_TOOLS_CHECK_OPENSSL_CNF_H

#include "base/must_use.h"
#include "tools/check/program.h"

#define OG_OPENSSL_CNF "openssl.cnf"

enum og_cnf_verdict {
    OG_CNF_WRONG,
    OG_CNF_NOT_THE_SOURCE, /* a process has the provider, but not from this file */
    OG_CNF_RIGHT,          /* as written, it gives RSA to the provider */
};

/* The file that is `named`, or else the one that OpenSSL would read. `folder` is as og_resolve's.
 */
void og_choose_openssl_cnf(struct og_program *program, const char *named, const char *folder);

/* Reads the file, with its settings, and loads nothing that it names. */
OG_MUST_USE enum og_cnf_verdict og_check_openssl_cnf(struct og_program *program);

/* Adds the environment's settings. False if those leave the provider inactive. */
OG_MUST_USE bool og_check_settings(struct og_program *program);

/* Empties OpenSSL's error queue, and returns the text of its first error, or "". */
const char *og_openssl_error(void);

/* OPENSSL_MODULES, or else OpenSSL's own. */
const char *og_module_folder(void);

/* A gpu.so in that folder, beside this program or under its prefix; or NULL. */
const char *og_find_module(void);

#endif
