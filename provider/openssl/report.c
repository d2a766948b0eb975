#include "openssl/report.h"

#include <openssl/core_names.h>
#include <openssl/params.h>

#include "openssl/default_provider.h"

#define DECLINED_KEYS "declined_keys"

enum {
    FIXED_PARAMS = 5,
};

static struct og_named_count names[OG_NAMED_COUNTS];
static OSSL_PARAM gettable[FIXED_PARAMS + OG_NAMED_COUNTS + 1] = {
    OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_NAME, NULL, 0),
    OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_VERSION, NULL, 0),
    OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, NULL, 0),
    OSSL_PARAM_int(OSSL_PROV_PARAM_STATUS, NULL),
    OSSL_PARAM_uint64(DECLINED_KEYS, NULL),
};

/* Runs as the module is loaded, and so needs no lock. */
__attribute__((constructor)) static void list_counters(void)
{
    for (size_t i = 0; i < OG_NAMED_COUNTS; i++) {
        names[i] = og_named_count(&(struct og_client_counts){0}, i);
        gettable[FIXED_PARAMS + i] = OSSL_PARAM_construct_uint64(names[i].name, NULL);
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
    for (size_t i = 0; fits && i < OG_NAMED_COUNTS; i++)
        fits = put_number(params, names[i].name, og_named_count(&counts, i).value);
    return fits;
}

int og_report_read(void *provctx, OSSL_PARAM params[])
{
    struct og_instance *instance = provctx;
    struct og_neighbours neighbours = og_neighbours_of(instance->library);
    const char *problem = instance->client == NULL ? instance->settings_problem
                                                   : og_default_bind(instance, &neighbours);

    /* The build information is the only free text that `openssl list -providers -verbose` shows. */
    return put_text(params, OSSL_PROV_PARAM_NAME, "ossl-gpu") &&
           put_text(params, OSSL_PROV_PARAM_VERSION, OG_VERSION) &&
           put_text(params, OSSL_PROV_PARAM_BUILDINFO, problem != NULL ? problem : OG_VERSION) &&
           put_number(params, OSSL_PROV_PARAM_STATUS, problem == NULL) &&
           put_number(params, DECLINED_KEYS, instance->declined_keys) &&
           put_counts(params, instance->client);
}
