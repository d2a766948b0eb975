#include "tests/provider/harness.h"

#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/params.h>
#include <openssl/rand.h>

#include "tests/support/keys.h"
#include "tests/support/service.h"

OSSL_LIB_CTX *og_reference;
OSSL_LIB_CTX *og_subject;

static struct og_test_service service;

const char *og_module_folder(void)
{
    static char folder[PATH_MAX];
    const char *named = getenv("OSSL_GPU_BUILD_DIR");

    /* Else up from BUILD/tests/bin/PROGRAM, so that a copied build tree works. */
    if (realpath(named != NULL ? named : "/proc/self/exe", folder) == NULL)
        return OG_BUILD_DIR;
    return named != NULL ? folder : dirname(dirname(dirname(folder)));
}

const char *og_running_socket(void)
{
    return service.socket;
}

OSSL_LIB_CTX *og_library_from_text(const char *format, ...)
{
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    int file = memfd_create("openssl.cnf", MFD_CLOEXEC);
    char path[64];
    va_list arguments;

    va_start(arguments, format);
    vdprintf(file, format, arguments);
    va_end(arguments);
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    if (library == NULL || !OSSL_LIB_CTX_load_config(library, path)) {
        ERR_print_errors_fp(stderr);
        abort();
    }
    close(file);
    return library;
}

#define COMMON_SECTIONS                                                                            \
    "openssl_conf = main\n"                                                                        \
    "[on]\nactivate = 1\n"                                                                         \
    "[scripted_random]\nrandom = TEST-RAND\n"                                                      \
    "[providers]\ndefault = on\nlegacy = on\n"

OSSL_LIB_CTX *og_library_with_gpu(const char *gpu_lines, const char *main_lines)
{
    return og_library_from_text(COMMON_SECTIONS
                                "gpu = gpu\n"
                                "[gpu]\nactivate = 1\nmodule = %s/gpu.so\nsocket = %s\n"
                                "offload = always\nautostart = no\n%s\n"
                                "[algorithms]\ndefault_properties = ?ossl.gpu=yes\n"
                                "[main]\nproviders = providers\nalg_section = algorithms\n%s\n",
                                og_module_folder(), service.socket, gpu_lines, main_lines);
}

OSSL_LIB_CTX *og_library_on_socket(const char *socket)
{
    char line[OG_SOCKET_PATH_BYTES + 16];

    snprintf(line, sizeof(line), "socket = %s", socket);
    return og_library_with_gpu(line, "");
}

OSSL_LIB_CTX *og_library_without_gpu(const char *main_lines)
{
    return og_library_from_text(COMMON_SECTIONS "[main]\nproviders = providers\n%s\n", main_lines);
}

static void script(EVP_RAND_CTX *generator, uint8_t *bytes, size_t length)
{
    OSSL_PARAM params[] = {
        OSSL_PARAM_octet_string(OSSL_RAND_PARAM_TEST_ENTROPY, bytes, length),
        OSSL_PARAM_END,
    };
    CU_ASSERT_FATAL(generator != NULL && EVP_RAND_CTX_set_params(generator, params));
}

void og_script_randomness(OSSL_LIB_CTX *library, uint8_t *public_bytes, size_t public_length,
                          uint8_t *private_bytes, size_t private_length)
{
    script(RAND_get0_public(library), public_bytes, public_length);
    script(RAND_get0_private(library), private_bytes, private_length);
}

void og_forget_overrides(void)
{
    static const char *const overrides[] = {"OSSL_GPU_OFFLOAD", "OSSL_GPU_SOCKET",
                                            "OSSL_GPU_AUTOSTART", "OSSL_GPU_BACKEND",
                                            "OSSL_GPU_WAIT_FD"};

    for (size_t i = 0; i < OG_COUNT(overrides); i++)
        unsetenv(overrides[i]);
    setenv("OPENSSL_CONF", "/dev/null", 1);
}

int og_provider_test_main(const char *suite, const struct og_test *tests, size_t count)
{
    og_forget_overrides();
    if (!og_test_service_start(&service))
        return EXIT_FAILURE;

    og_reference = og_library_without_gpu("");
    og_subject = og_library_with_gpu("", "");
    int status = og_test_main(suite, tests, count);
    OSSL_LIB_CTX_free(og_subject);
    OSSL_LIB_CTX_free(og_reference);
    return og_test_service_stop(&service) ? status : EXIT_FAILURE;
}

struct provider_search {
    const char *name;
    OSSL_PROVIDER *found;
};

static int match_provider(OSSL_PROVIDER *provider, void *argument)
{
    struct provider_search *search = argument;
    if (strcmp(OSSL_PROVIDER_get0_name(provider), search->name) == 0)
        search->found = provider;
    return 1;
}

bool og_openssl_lets_any_provider_defer(void)
{
    const unsigned long version = OpenSSL_version_num() >> 4;

    return version >= 0x3050000 || (version >= 0x3000013 && version < 0x3010000);
}

OSSL_PROVIDER *og_find_provider(OSSL_LIB_CTX *library, const char *name)
{
    struct provider_search search = {.name = name};
    OSSL_PROVIDER_do_all(library, match_provider, &search);
    return search.found;
}

uint64_t og_counter(OSSL_LIB_CTX *library, const char *name)
{
    OSSL_PROVIDER *gpu = og_find_provider(library, "gpu");
    uint64_t value = 0;
    OSSL_PARAM request[] = {OSSL_PARAM_uint64(name, &value), OSSL_PARAM_END};

    if (gpu == NULL || !OSSL_PROVIDER_get_params(gpu, request) || !OSSL_PARAM_modified(request)) {
        fprintf(stderr, "The gpu provider does not report %s\n", name);
        abort();
    }
    return value;
}

struct og_work og_work_so_far(OSSL_LIB_CTX *library)
{
    return (struct og_work){
        .device_private = og_counter(library, "device_rsa_private_ops"),
        .device_public = og_counter(library, "device_rsa_public_ops"),
        .cpu =
            og_counter(library, "cpu_rsa_private_ops") + og_counter(library, "cpu_rsa_public_ops"),
    };
}

bool og_work_since_is(OSSL_LIB_CTX *library, struct og_work before, struct og_work expected)
{
    struct og_work now = og_work_so_far(library);
    if (now.device_private - before.device_private == expected.device_private &&
        now.device_public - before.device_public == expected.device_public &&
        now.cpu - before.cpu == expected.cpu)
        return true;

    printf("\n    private, public, CPU: %" PRIu64 ", %" PRIu64 ", %" PRIu64 "; expected %" PRIu64
           ", %" PRIu64 ", %" PRIu64 ". Totals:",
           now.device_private - before.device_private, now.device_public - before.device_public,
           now.cpu - before.cpu, expected.device_private, expected.device_public, expected.cpu);
    const OSSL_PARAM *param = OSSL_PROVIDER_gettable_params(og_find_provider(library, "gpu"));
    for (; param->key != NULL; param++)
        if (param->data_type == OSSL_PARAM_UNSIGNED_INTEGER && og_counter(library, param->key) > 0)
            printf(" %s=%" PRIu64, param->key, og_counter(library, param->key));
    return false;
}

EVP_PKEY *og_key_from_params(OSSL_LIB_CTX *library, const char *type, OSSL_PARAM *params)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(library, type, NULL);
    EVP_PKEY *key = NULL;

    if (EVP_PKEY_fromdata_init(context) > 0)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, params);
    EVP_PKEY_CTX_free(context);
    return key;
}

OSSL_PARAM *og_params_of(RSA *rsa)
{
    EVP_PKEY *wrapper = EVP_PKEY_new();
    OSSL_PARAM *params = NULL;

    if (!EVP_PKEY_assign_RSA(wrapper, rsa) || !EVP_PKEY_todata(wrapper, EVP_PKEY_KEYPAIR, &params))
        abort();
    EVP_PKEY_free(wrapper);
    return params;
}

EVP_PKEY *og_plain_key(OSSL_LIB_CTX *library)
{
    OSSL_PARAM *params = og_params_of(og_test_key(1024, 1024, OG_PRIME_RANDOM, RSA_F4, 0));
    EVP_PKEY *key = og_key_from_params(library, "RSA", params);
    OSSL_PARAM_free(params);
    return key;
}

struct og_pair og_pair_of(RSA *rsa)
{
    OSSL_PARAM *params = og_params_of(rsa);
    struct og_pair pair = {
        .reference = og_key_from_params(og_reference, "RSA", params),
        .subject = og_key_from_params(og_subject, "RSA", params),
    };
    OSSL_PARAM_free(params);
    return pair;
}

void og_pair_free(struct og_pair pair)
{
    EVP_PKEY_free(pair.reference);
    EVP_PKEY_free(pair.subject);
}
