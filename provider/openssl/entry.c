/* The module's entry point, and the life of one instance of the provider. */
#include <pthread.h>

#include <openssl/err.h>
#include <openssl/proverr.h>

#include "client/log.h"
#include "openssl/activation.h"
#include "openssl/offers.h"
#include "openssl/read_settings.h"
#include "openssl/report.h"
#include "openssl/rsa/method.h"

/* OpenSSL keeps the first lasting answer, but asks again after activating any provider. */
static const OSSL_ALGORITHM *query_operation(void *context, int operation, int *no_cache)
{
    struct og_instance *instance = context;

    *no_cache = 0;
    if (instance->client == NULL || !og_offers_cover(operation))
        return NULL;
    if (og_neighbours_are_being_asked())
        return NULL;
    /* With `no_cache`, OpenSSL asks again at its next search. Without, this answer is final. */
    bool may_defer = og_neighbours_survive_no_cache(instance->library, instance);
    bool is_nested = og_neighbours_are_going_first();
    if (is_nested && may_defer) {
        *no_cache = 1;
        return NULL;
    }

    struct og_neighbours neighbours = og_neighbours_of(instance->library);
    if (og_default_bind(instance, &neighbours) != NULL) {
        *no_cache = may_defer;
        return NULL;
    }
    instance->distrusts_public_keys = neighbours.may_halve_rsa;
    /* New keys must be the default provider's, and a search by name sorts it ahead of us. */
    if (!may_defer && neighbours.is_default_last)
        OSSL_PROVIDER_available(instance->library, "default");
    /* A program's "?provider=TOKEN" ties with "?ossl.gpu=yes", and must win. */
    if (!is_nested && (operation == OSSL_OP_KEYMGMT || neighbours.has_token))
        og_neighbours_go_first(instance->library, &neighbours, operation);
    return og_offers_list(operation, &neighbours);
}

static void teardown(void *context)
{
    struct og_instance *instance = context;

    if (instance->client != NULL)
        og_client_free(instance->client);
    RSA_meth_free(instance->rsa_method);
    OPENSSL_free(instance);
}

static void log_problem(const char *problem)
{
    og_client_log_open();
    og_client_log("not_loaded", (const char *[]){"problem", problem, NULL}, NULL);
}

static bool start_client(struct og_instance *instance, const struct og_settings *settings)
{
    instance->rsa_method = og_rsa_method_new();
    instance->client = og_client_new(settings);
    return instance->rsa_method != NULL && instance->client != NULL;
}

/*
 * OpenSSL discards the errors of a provider that openssl.cnf activates, and carries on without it.
 * So a bad setting is printed, and the provider stays, offering nothing, for `openssl list` to
 * show. The default provider is looked for at the first fetch, when the whole file has been read.
 */
static bool start_from_file(struct og_instance *instance, const struct og_core *core)
{
    struct og_settings settings;
    bool is_valid = og_read_settings(core, &settings, instance->settings_problem);

    if (!is_valid) {
        og_print_problem(instance->settings_problem);
        log_problem(instance->settings_problem);
    }
    return (!is_valid || start_client(instance, &settings)) &&
           og_activate_from_file(core, instance->library, is_valid);
}

static bool start_by_name(struct og_instance *instance, const struct og_core *core)
{
    struct og_settings settings;

    if (!og_read_settings(core, &settings, instance->settings_problem)) {
        og_core_raise(core, PROV_R_INVALID_CONFIG_DATA, "%s", instance->settings_problem);
        return false;
    }
    settings.offload_was_requested = true;
    return start_client(instance, &settings) && og_activate_beside_default(core, instance->library);
}

static int start(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *in, const OSSL_DISPATCH **out,
                 void **provctx)
{
    static const OSSL_DISPATCH functions[] = {
        {OSSL_FUNC_PROVIDER_TEARDOWN, (void (*)(void))teardown},
        {OSSL_FUNC_PROVIDER_QUERY_OPERATION, (void (*)(void))query_operation},
        {OSSL_FUNC_PROVIDER_GETTABLE_PARAMS, (void (*)(void))og_report_list},
        {OSSL_FUNC_PROVIDER_GET_PARAMS, (void (*)(void))og_report_read},
        {0, NULL},
    };
    const struct og_core core = {handle, in};
    bool from_file = og_core_parameter(&core, "activate") != NULL;

    if (!og_core_shares_libcrypto(&core)) {
        const char *problem = "this program does not use the libcrypto that gpu.so is linked to";
        og_core_raise(&core, PROV_R_NOT_SUPPORTED, "%s", problem);
        log_problem(problem);
        return 0;
    }

    struct og_instance *instance = OPENSSL_zalloc(sizeof(*instance));
    if (instance == NULL)
        return 0;
    instance->library = og_core_library(&core);
    if (!(from_file ? start_from_file(instance, &core) : start_by_name(instance, &core))) {
        teardown(instance);
        return 0;
    }
    *out = functions;
    *provctx = instance;
    return 1;
}

/* Starting reads files, and OpenSSL holds its locks meanwhile, so the thread must not end here. */
__attribute__((visibility("default"))) int OSSL_provider_init(const OSSL_CORE_HANDLE *handle,
                                                              const OSSL_DISPATCH *in,
                                                              const OSSL_DISPATCH **out,
                                                              void **provctx)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int started = start(handle, in, out, provctx);
    pthread_setcancelstate(cancel_state, NULL);
    return started;
}
