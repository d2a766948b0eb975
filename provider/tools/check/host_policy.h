/* Whether a configuration adds the provider to the host's own choices, or replaces them. */
#ifndef OG_TOOLS_CHECK_HOST_POLICY_H
#define OG_TOOLS_CHECK_HOST_POLICY_H

#include <openssl/conf.h>

#include "tools/check/program.h"

#define OG_PREFERENCE "?ossl.gpu=yes"

/* What OpenSSL reads when OPENSSL_CONF is not set. */
const char *og_system_file(void);

/* Warns if the program's file lacks a line of the system's. */
void og_check_system_file(const struct og_program *program, const CONF *file);

/*
 * Whether the default property query ends up preferring the provider. `init` is the section that
 * the program starts from, and `gpu` is from og_cnf_provider_section.
 */
bool og_check_query(const struct og_program *program, const CONF *file, const char *init,
                    const char *gpu);

#endif
