#include "protocol/names.h"

const char *og_cpu_reason_name(enum og_cpu_reason reason)
{
    static const char *const names[] = {
        [OG_CPU_OFFLOAD_OFF] = "offload_off",
        [OG_CPU_SMALL_LOAD] = "small_load",
        [OG_CPU_QUICKER] = "quicker",
        [OG_CPU_NO_SERVICE] = "no_service",
        [OG_CPU_UNTRUSTED_SERVICE] = "untrusted_service",
        [OG_CPU_OTHER_VERSION] = "other_version",
        [OG_CPU_NO_DEVICE] = "no_device",
        [OG_CPU_KEY_LOADING] = "key_loading",
        [OG_CPU_KEY_UNSUPPORTED] = "key_unsupported",
        [OG_CPU_KEY_MULTI_PRIME] = "key_multi_prime",
        [OG_CPU_KEY_WITHOUT_PRIMES] = "key_without_primes",
        [OG_CPU_KEY_REFUSED] = "key_refused",
        [OG_CPU_QUEUE_FULL] = "queue_full",
        [OG_CPU_DEADLINE] = "deadline",
        [OG_CPU_CHECK_FAILED] = "check_failed",
        [OG_CPU_DEVICE_ERROR] = "device_error",
        [OG_CPU_NO_RESOURCES] = "no_resources",
        [OG_CPU_SANDBOXED] = "sandboxed",
    };
    _Static_assert(sizeof(names) / sizeof(names[0]) == OG_CPU_REASONS, "a name for each reason");

    return (unsigned)reason < OG_CPU_REASONS ? names[reason] : "unknown";
}

const char *og_service_state_name(enum og_service_state state)
{
    static const char *const names[] = {
        [OG_SERVICE_STARTING] = "starting",
        [OG_SERVICE_READY] = "ready",
        [OG_SERVICE_NO_DEVICE] = "no_device",
        [OG_SERVICE_CLOSED] = "closed",
    };

    return (unsigned)state <= OG_SERVICE_CLOSED ? names[state] : "unknown";
}
