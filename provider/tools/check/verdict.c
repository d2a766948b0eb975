#include "tools/check/verdict.h"

#include <unistd.h>

#include "protocol/names.h"
#include "tools/check/findings.h"
#include "tools/check/host_policy.h"
#include "tools/check/openssl_cnf.h"
#include "tools/check/scratch.h"

bool og_reaches_provider(const struct og_program *program, const struct og_trial *trial,
                         const char *subject)
{
    const char *query_fix = og_find_statement(program->haproxy_global, "ssl-propquery") != NULL
                                ? "remove ssl-propquery, or add \"" OG_PREFERENCE "\" to it"
                                : "remove what default_properties says about providers";

    switch (trial->outcome) {
    case OG_TRIAL_BROKE:
        return og_fail(subject, og_format("the trial broke off: %s", trial->detail),
                       "see whether \"openssl list -providers\" works with the same OPENSSL_CONF");
    case OG_TRIAL_CONFIGURATION_REFUSED:
        return og_fail(subject, og_format("OpenSSL stops at a mistake: %s", trial->detail),
                       "correct what it names");
    case OG_TRIAL_NOT_LOADED:
        return og_fail(subject, og_format("the module does not load: %s", trial->detail),
                       "install the gpu.so that was built for this system's OpenSSL");
    case OG_TRIAL_FIPS:
        return og_fail(subject,
                       "FIPS is in use, and excludes the gpu provider, which is not validated",
                       "none is needed: programs stay with the FIPS provider");
    case OG_TRIAL_INACTIVE:
        return og_fail(subject,
                       og_format("the provider loads, but stays inactive: %s", trial->detail),
                       "correct what it names");
    case OG_TRIAL_NO_SUCH_IDENTITY:
        return og_fail(OG_SIGNATURE, og_format("cannot change to the program's %s", trial->detail),
                       geteuid() != 0 || program->pid != 0
                           ? "run the check as the host's root"
                           : "create it, or correct the configuration");
    case OG_TRIAL_CANNOT_SIGN:
        return og_fail(subject, og_format("signing fails: %s", trial->detail), query_fix);
    case OG_TRIAL_BYPASSED:
        return og_fail(subject, "the provider is active, but another one signs", query_fix);
    default:
        return true;
    }
}

const char *og_fallback_fix(enum og_cpu_reason reason)
{
    switch (reason) {
    case OG_CPU_OTHER_VERSION:
        return "install one version of gpu.so and ossl-gpud, and restart the service";
    case OG_CPU_NO_RESOURCES:
        return "raise the limits on descriptors, memory and file size (17 MiB)";
    case OG_CPU_QUEUE_FULL:
    case OG_CPU_DEADLINE:
    case OG_CPU_KEY_LOADING:
        return "the service is overloaded: see \"ossl-gpu status\"";
    case OG_CPU_KEY_UNSUPPORTED:
    case OG_CPU_KEY_MULTI_PRIME:
    case OG_CPU_KEY_WITHOUT_PRIMES:
    case OG_CPU_KEY_REFUSED:
        return "give it a key of two primes and 1024 to 8192 bits, as \"openssl genrsa\" makes";
    default:
        return "read the service's log";
    }
}

void og_report_signature(const struct og_trial *trial, const char *how, const char *access_fix)
{
    const bool lacks_access =
        trial->reason == OG_CPU_NO_SERVICE || trial->reason == OG_CPU_UNTRUSTED_SERVICE;

    if (trial->outcome == OG_TRIAL_WRONG_SIGNATURE)
        og_fail(OG_SIGNATURE, "the signature is wrong",
                "set \"offload = never\" at once, and report this with the device and driver");
    else if (trial->outcome == OG_TRIAL_ON_DEVICE)
        og_pass(OG_SIGNATURE, og_format("RSA-2048 was signed on the device and verified%s", how));
    else
        og_fail(
            OG_SIGNATURE,
            og_format("the CPU signed%s; the reason is %s", how, og_cpu_reason_name(trial->reason)),
            lacks_access ? access_fix : og_fallback_fix(trial->reason));
}

const char *og_require_module(void)
{
    const char *module = og_find_module();

    if (module == NULL)
        og_fail(OG_SIGNATURE, og_format("there is no gpu.so in %s", og_module_folder()),
                "install ossl-gpu, or set OPENSSL_MODULES to the folder that has it");
    return module;
}
