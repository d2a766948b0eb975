/* How the RSA and AES rows reach the device, and ask the service what it did. */
#ifndef OG_TOOLS_BENCH_OFFLOAD_H
#define OG_TOOLS_BENCH_OFFLOAD_H

#include <stdint.h>

#include <openssl/provider.h>

#include "client/settings.h"
#include "tools/bench/options.h"

enum {
    OG_BENCH_STATUS_TIMEOUT_MS = 10000,
};

/* Sets it for every provider or libosslgpu context that this process opens from now on. */
bool og_bench_choose_offload(enum og_bench_offload offload);

/* OPENSSL_MODULES wins, then a gpu.so beside this program, then OpenSSL's own folder. */
OSSL_PROVIDER *og_bench_load_provider(OSSL_LIB_CTX *library);

/* The service's count of such operations, or of bytes for AES. 0 if it does not answer. */
uint64_t og_bench_service_count(const struct og_settings *settings,
                                enum og_bench_operation operation);

#endif
