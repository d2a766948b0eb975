/* Turns a trial's outcome into findings. */
#ifndef OG_TOOLS_CHECK_VERDICT_H
#define OG_TOOLS_CHECK_VERDICT_H

#include "tools/check/trial.h"

#define OG_SIGNATURE "signature"
#define OG_TRUST_FIX                                                                               \
    "start the service through ossl-gpud.socket, or name its user, by number, as service_user in " \
    "openssl.cnf"

/* Whether the trial got as far as the provider's own choice. If not, says how far it got. */
OG_MUST_USE bool og_reaches_provider(const struct og_program *program, const struct og_trial *trial,
                                     const char *subject);

/*
 * For a trial that got that far. `how` ends the finding, and `access_fix` is for a signer that
 * could not use the service.
 */
void og_report_signature(const struct og_trial *trial, const char *how, const char *access_fix);

/* What to do about any other reason for the CPU. */
const char *og_fallback_fix(enum og_cpu_reason reason);

/* The gpu.so that comes with this program; or fails and returns NULL. */
const char *og_require_module(void);

#endif
