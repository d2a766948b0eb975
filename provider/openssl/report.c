#include "openssl/report.h"

#include <stdio.h>

#include <openssl/core_names.h>
#include <openssl/params.h>

#include "openssl/stock.h"
#include "protocol/names.h"

#define ABANDONED_JOBS "abandoned_jobs"
#define DECLINED_KEYS "declined_keys"
#define DEVICE_AES_BYTES "device_aes_bytes"
#define CPU_AES_BYTES "cpu_aes_bytes"

enum {
    REASON_NAME_BYTES = 48,
    FIXED_PARAMS = 8,
};

static const char *const device_names[OG_OPERATIONS] = {
    [OG_RSA_PRIVATE] = "device_rsa_private_ops",
    [OG_RSA_PUBLIC] = "device_rsa_public_ops",
};

static const char *const cpu_names[OG_OPERATIONS] = {
    [OG_RSA_PRIVATE] = "cpu_rsa_private_ops",
    [OG_RSA_PUBLIC] = "cpu_rsa_public_ops",
};

static char reason_names[OG_CPU_REASONS][REASON_NAME_BYTES];
static char aes_reason_names[OG_CPU_REASONS][REASON_NAME_BYTES];
static OSSL_PARAM gettable[FIXED_PARAMS + 2 * OG_OPERATIONS + 2 * OG_CPU_REASONS + 1] = {
    OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_NAME, NULL, 0),
    OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_VERSION, NULL, 0),
    OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, NULL, 0),
    OSSL_PARAM_int(OSSL_PROV_PARAM_STATUS, NULL),
    OSSL_PARAM_uint64(ABANDONED_JOBS, NULL),
    OSSL_PARAM_uint64(DECLINED_KEYS, NULL),
    OSSL_PARAM_uint64(DEVICE_AES_BYTES, NULL),
    OSSL_PARAM_uint64(CPU_AES_BYTES, NULL),
};

/* Runs as the module is loaded, and so needs no lock. */
__attribute__((constructor)) static void list_counters(void)
{
    OSSL_PARAM *next = &gettable[FIXED_PARAMS];

    for (int operation = 0; operation < OG_OPERATIONS; operation++) {
        *next++ = OSSL_PARAM_construct_uint64(device_names[operation], NULL);
        *next++ = OSSL_PARAM_construct_uint64(cpu_names[operation], NULL);
    }
    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        snprintf(reason_names[reason], REASON_NAME_BYTES, "cpu_%s", og_cpu_reason_name(reason));
        *next++ = OSSL_PARAM_construct_uint64(reason_names[reason], NULL);
        snprintf(aes_reason_names[reason], REASON_NAME_BYTES, CPU_AES_BYTES "_%s",
                 og_cpu_reason_name(reason));
        *next++ = OSSL_PARAM_construct_uint64(aes_reason_names[reason], NULL);
    }
}

const OSSL_PARAM *og_report_list(void *provctx)
{
    (void)provctx;
    return gettable;
}

static bool put_text(OSSL_PARAM params[], const char *name, const char *text)
{
    OSSL_PARAM *param = OSSL_PARAM_locate(params, name);
    return param == NULL || OSSL_PARAM_set_utf8_ptr(param, text);
}

static bool put_number(OSSL_PARAM params[], const char *name, uint64_t number)
{
    OSSL_PARAM *param = OSSL_PARAM_locate(params, name);
    return param == NULL || OSSL_PARAM_set_uint64(param, number);
}

static bool put_counts(OSSL_PARAM params[], struct og_client *client)
{
    struct og_client_counts counts = {0};
    bool fits = true;

    if (client != NULL)
        og_client_read_counts(client, &counts);
    for (int operation = 0; operation < OG_OPERATIONS; operation++)
        fits = fits && put_number(params, device_names[operation], counts.device[operation]) &&
               put_number(params, cpu_names[operation], counts.cpu[operation]);
    for (int reason = 0; reason < OG_CPU_REASONS; reason++)
        fits = fits && put_number(params, reason_names[reason], counts.cpu_by_reason[reason]) &&
               put_number(params, aes_reason_names[reason], counts.aes_cpu_by_reason[reason]);
    return fits && put_number(params, ABANDONED_JOBS, counts.abandoned_jobs) &&
           put_number(params, DEVICE_AES_BYTES, counts.aes_device) &&
           put_number(params, CPU_AES_BYTES, counts.aes_cpu);
}

int og_report_read(void *provctx, OSSL_PARAM params[])
{
    struct og_instance *instance = provctx;
    struct og_neighbours neighbours = og_neighbours_of(instance->library);
    const char *problem = instance->client == NULL ? instance->settings_problem
                                                   : og_stock_bind(instance, &neighbours);

    /* The build information is the only free text that `openssl list -providers -verbose` shows. */
    return put_text(params, OSSL_PROV_PARAM_NAME, "ossl-gpu") &&
           put_text(params, OSSL_PROV_PARAM_VERSION, OG_VERSION) &&
           put_text(params, OSSL_PROV_PARAM_BUILDINFO, problem != NULL ? problem : OG_VERSION) &&
           put_number(params, OSSL_PROV_PARAM_STATUS, problem == NULL) &&
           put_number(params, DECLINED_KEYS, instance->declined_keys) &&
           put_counts(params, instance->client);
}
