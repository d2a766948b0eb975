/* What a process's program and libraries show about its use of OpenSSL. */
#ifndef OG_TOOLS_CHECK_LOADED_CODE_H
#define OG_TOOLS_CHECK_LOADED_CODE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/must_use.h"

/* Texts are files' paths, or NULL. */
struct og_loaded_code {
    const char *module;          /* gpu.so, under a path at which this process can read it */
    const char *other_provider;  /* but for legacy, which has no RSA */
    const char *private_openssl; /* a copy that the provider cannot serve */
    const char *direct_caller;   /* calls RSA_sign or the like, and nothing that uses providers */
    bool has_openssl;            /* one that could load the provider */
    bool signs_through_providers;
    bool has_libseccomp;
    uintptr_t environ_address; /* or 0 */
};

/* False, with errno, if the process is closed to us. */
OG_MUST_USE bool og_inspect_code(pid_t pid, struct og_loaded_code *code);

#endif
