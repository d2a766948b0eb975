#include "tools/bench/offload.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/transport/status_query.h"

bool og_bench_choose_offload(enum og_bench_offload offload)
{
    return setenv("OSSL_GPU_OFFLOAD", og_bench_offload_names[offload], 1) == 0;
}

OSSL_PROVIDER *og_bench_load_provider(OSSL_LIB_CTX *library)
{
    char program[PATH_MAX], module[PATH_MAX];
    char *slash = realpath("/proc/self/exe", program) != NULL ? strrchr(program, '/') : NULL;

    if (slash != NULL && getenv("OPENSSL_MODULES") == NULL) {
        *slash = '\0';
        if (snprintf(module, sizeof(module), "%s/gpu.so", program) < PATH_MAX &&
            access(module, F_OK) == 0)
            OSSL_PROVIDER_set_default_search_path(library, program);
    }
    return OSSL_PROVIDER_load(library, "gpu");
}

uint64_t og_bench_service_count(const struct og_settings *settings,
                                enum og_bench_operation operation)
{
    struct og_status_answer answer;

    if (!og_status_query(settings, OG_BENCH_STATUS_TIMEOUT_MS, &answer, NULL))
        return 0;
    if (operation == OG_BENCH_AES)
        return answer.status.totals.aes_bytes;
    return operation == OG_BENCH_VERIFY ? answer.status.totals.rsa_public_ops
                                        : answer.status.totals.rsa_private_ops;
}
