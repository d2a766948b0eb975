/* Loading, configuring and unloading the provider in library contexts of every kind. */
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <openssl/conf.h>
#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/err.h>

#include "tests/provider/operation.h"

static OSSL_LIB_CTX *empty_library(void)
{
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    OSSL_PROVIDER_set_default_search_path(library, og_module_folder());
    return library;
}

/* As `-provider gpu` does. */
static OSSL_PROVIDER *load_by_name(OSSL_LIB_CTX *library, const char *offload)
{
    setenv("OSSL_GPU_OFFLOAD", offload, 1);
    setenv("OSSL_GPU_SOCKET", og_running_socket(), 1);
    OSSL_PROVIDER *gpu = OSSL_PROVIDER_load(library, "gpu");
    unsetenv("OSSL_GPU_OFFLOAD");
    unsetenv("OSSL_GPU_SOCKET");
    return gpu;
}

static bool signs_rightly(OSSL_LIB_CTX *library, EVP_PKEY *key)
{
    EVP_PKEY *reference = og_plain_key(og_reference);
    bool right = og_signs_like_reference(library, key, reference, 1);
    EVP_PKEY_free(reference);
    return right;
}

static bool new_key_signs(OSSL_LIB_CTX *library, struct og_work expected)
{
    struct og_work before = og_work_so_far(library);
    EVP_PKEY *key = og_plain_key(library);
    bool right = signs_rightly(library, key);
    EVP_PKEY_free(key);
    return right && og_work_since_is(library, before, expected);
}

static bool signs_on_device(OSSL_LIB_CTX *library)
{
    return new_key_signs(library, (struct og_work){.device_private = 1});
}

/* The provider that a fetch of RSA signing finds, or "none". */
static const char *signer(OSSL_LIB_CTX *library, const char *query)
{
    EVP_SIGNATURE *signature = EVP_SIGNATURE_fetch(library, "RSA", query);
    const char *name = "none";

    if (signature != NULL)
        name = OSSL_PROVIDER_get0_name(EVP_SIGNATURE_get0_provider(signature));
    EVP_SIGNATURE_free(signature);
    ERR_clear_error();
    return name;
}

/* Empty while the provider is in use. */
static const char *problem(OSSL_LIB_CTX *library)
{
    char *text = NULL;
    int status = -1;
    OSSL_PARAM request[] = {
        OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, &text, 0),
        OSSL_PARAM_int(OSSL_PROV_PARAM_STATUS, &status),
        OSSL_PARAM_END,
    };

    CU_ASSERT_FATAL(OSSL_PROVIDER_get_params(og_find_provider(library, "gpu"), request));
    return status == 1 ? "" : text;
}

static size_t count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    size_t count = 0;

    while (listing != NULL && readdir(listing) != NULL)
        count++;
    CU_ASSERT(listing != NULL && closedir(listing) == 0);
    return count;
}

static void loading_and_light_use_open_nothing(void)
{
    size_t descriptors = count_entries("/proc/self/fd");
    size_t threads = count_entries("/proc/self/task");
    OSSL_LIB_CTX *library = empty_library();
    OSSL_PROVIDER *gpu = load_by_name(library, "auto");

    CU_ASSERT_EQUAL(ERR_peek_error(), 0);
    CU_ASSERT(new_key_signs(library, (struct og_work){.cpu = 1}));
    CU_ASSERT_EQUAL(og_counter(library, "cpu_small_load"), 1);
    CU_ASSERT_EQUAL(count_entries("/proc/self/fd"), descriptors);
    CU_ASSERT_EQUAL(count_entries("/proc/self/task"), threads);
    OSSL_PROVIDER_unload(gpu);
    OSSL_LIB_CTX_free(library);
}

static void loading_by_name_needs_nothing_else(void)
{
    OSSL_LIB_CTX *library = empty_library();
    OSSL_PROVIDER *gpu = load_by_name(library, "always");

    CU_ASSERT_STRING_EQUAL(problem(library), "");
    CU_ASSERT(signs_on_device(library));
    CU_ASSERT_STRING_EQUAL(signer(library, "provider=default"), "default");
    OSSL_PROVIDER_unload(gpu);
    OSSL_LIB_CTX_free(library);
}

static void loading_by_name_respects_the_default_query(void)
{
    static const char *const cases[][2] = {
        {"?fips=no", "gpu"},          {"?provider=default", "default"},
        {"provider!=gpu", "default"}, {"test.flavour=plain", "none"},
        {"fips=yes", "none"},         {"provider!=fips", "gpu"},
        {"?provider=gpu", "gpu"},     {"?ossl.gpu!=yes", "default"},
    };

    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        OSSL_LIB_CTX *library = empty_library();
        bool fips = strcmp(cases[i][0], "fips=yes") == 0;
        CU_ASSERT(EVP_set_default_properties(library, cases[i][0]));
        OSSL_PROVIDER *gpu = load_by_name(library, "never");

        CU_ASSERT_STRING_EQUAL(signer(library, NULL), cases[i][1]);
        CU_ASSERT_EQUAL(EVP_default_properties_is_fips_enabled(library), fips);
        CU_ASSERT_EQUAL(OSSL_PROVIDER_available(library, "default"), !fips);
        OSSL_PROVIDER_unload(gpu);
        OSSL_LIB_CTX_free(library);
    }
}

static void a_fips_query_never_finds_the_provider(void)
{
    CU_ASSERT_STRING_EQUAL(signer(og_subject, NULL), "gpu");
    CU_ASSERT_STRING_EQUAL(signer(og_subject, "fips=yes"), "none");
}

static OSSL_LIB_CTX *library_listing(const char *providers)
{
    return og_library_from_text("openssl_conf = main\n"
                                "[main]\nalg_section = algorithms\nproviders = providers\n"
                                "[algorithms]\ndefault_properties = ?provider=gpu\n"
                                "[providers]\n%s\n[on]\nactivate = 1\n"
                                "[gpu]\nactivate = 1\nmodule = %s/gpu.so\n"
                                "offload = always\nsocket = %s\n",
                                providers, og_module_folder(), og_running_socket());
}

static void providers_may_be_listed_in_any_order(void)
{
    static const char *const orders[] = {
        "gpu = gpu\ndefault = on",
        "gpu = gpu\nlegacy = on\nbase = on\ndefault = on",
        "base = on\ndefault = on\ngpu = gpu\nlegacy = on",
    };

    for (size_t i = 0; i < OG_COUNT(orders); i++) {
        OSSL_LIB_CTX *library = library_listing(orders[i]);
        CU_ASSERT(signs_on_device(library));
        OSSL_LIB_CTX_free(library);
    }
}

static void load_default_provider_late(const char *providers, struct og_work expected)
{
    OSSL_LIB_CTX *library = library_listing(providers);

    CU_ASSERT_STRING_EQUAL(signer(library, NULL), "none");
    CU_ASSERT_STRING_EQUAL(problem(library), "the default provider is not active");
    CU_ASSERT_FALSE(OSSL_PROVIDER_available(library, "default"));
    OSSL_PROVIDER *stock = OSSL_PROVIDER_load(library, "default");
    CU_ASSERT(new_key_signs(library, expected));
    OSSL_PROVIDER_unload(stock);
    OSSL_LIB_CTX_free(library);
}

static void without_the_default_provider_nothing_is_offered_until_it_comes(void)
{
    load_default_provider_late("base = on\ngpu = gpu", (struct og_work){.device_private = 1});
    load_default_provider_late(
        "gpu = gpu\nbase = on",
        (struct og_work){.device_private = og_openssl_lets_any_provider_defer()});
}

/* The build's openssl.cnf, on a system whose own file is empty. */
static bool load_shipped_file(OSSL_LIB_CTX *library, const char *folder)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/openssl.cnf", og_module_folder());
    setenv("OSSL_GPU_SYSTEM_CONF", "/dev/null", 1);
    return OSSL_PROVIDER_set_default_search_path(library, folder) &&
           CONF_modules_load_file_ex(library, path, NULL, 0) > 0;
}

/* On a FIPS host, Ubuntu's library sets fips=yes in code, and falls back on fips and base. */
static void fips_mode_that_was_set_in_code_survives_the_shipped_file(void)
{
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    char folder[PATH_MAX];

    snprintf(folder, sizeof(folder), "%s/tests/modules", og_module_folder());
    CU_ASSERT(EVP_default_properties_enable_fips(library, 1) && load_shipped_file(library, folder));
    CU_ASSERT(OSSL_PROVIDER_available(library, "gpu"));
    CU_ASSERT(EVP_default_properties_is_fips_enabled(library));
    CU_ASSERT(OSSL_PROVIDER_available(library, "fips") && OSSL_PROVIDER_available(library, "base"));
    CU_ASSERT_STRING_EQUAL(signer(library, NULL), "none");
    OSSL_LIB_CTX_free(library);
}

/* Runs in a new process, in which OpenSSL has not yet loaded OPENSSL_CONF by itself. */
static int load_the_file_before_openssl_does(const char *path)
{
    alarm(60);
    setenv("OPENSSL_CONF", path, 1);
    bool loaded = CONF_modules_load_file(NULL, NULL, 0) > 0 && ERR_peek_error() == 0 &&
                  OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
    return loaded && strcmp(signer(NULL, NULL), "gpu") == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void a_program_may_load_the_file_before_openssl_does(void)
{
    char path[64];
    int file = memfd_create("openssl.cnf", 0), status = -1;
    pid_t child = -1;

    dprintf(file, "config_diagnostics = 1\n.include %s/openssl.cnf\n", og_module_folder());
    snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
    setenv("OSSL_GPU_SYSTEM_CONF", "/dev/null", 1);
    CU_ASSERT_EQUAL(posix_spawn(&child, "/proc/self/exe", NULL, NULL,
                                (char *[]){"loading", "--load", path, NULL}, environ),
                    0);
    CU_ASSERT(waitpid(child, &status, 0) == child && status == 0);
    close(file);
}

static void a_slip_is_found_although_the_usual_file_has_the_provider_too(void)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/openssl.cnf", og_module_folder());
    setenv("OSSL_GPU_SYSTEM_CONF", "/dev/null", 1);
    setenv("OPENSSL_CONF", path, 1);
    OSSL_LIB_CTX *library = og_library_from_text(".include %s\nofload = never\n", path);
    setenv("OPENSSL_CONF", "/dev/null", 1);
    CU_ASSERT_PTR_NOT_NULL(strstr(problem(library), "\"ofload\""));
    OSSL_LIB_CTX_free(library);
}

/* These contexts are configured from a file that OpenSSL does not name. */
static void a_bad_setting_is_named_and_leaves_rsa_to_the_default_provider(void)
{
    static const char *const cases[][2] = {
        {"ofload = never", "\"ofload\""},           {"wait-fd = shared", "\"wait-fd\""},
        {"Backend = cuda", "\"Backend\""},          {"SOCKET = @x", "\"SOCKET\""},
        {"auto_start = no", "\"auto_start\""},      {"sokcet = @x", "\"sokcet\""},
        {"wait_fd = both", "\"both\" for wait_fd"},
    };

    for (size_t i = 0; i < OG_COUNT(cases); i++) {
        OSSL_LIB_CTX *library = og_library_with_gpu(cases[i][0], "");
        CU_ASSERT_PTR_NOT_NULL(strstr(problem(library), cases[i][1]));
        CU_ASSERT_STRING_EQUAL(signer(library, NULL), "default");
        CU_ASSERT(new_key_signs(library, (struct og_work){0}));
        OSSL_LIB_CTX_free(library);
    }
}

static void a_bad_variable_fails_the_load_with_an_error(void)
{
    OSSL_LIB_CTX *library = empty_library();
    const char *text = "";

    CU_ASSERT_PTR_NULL(load_by_name(library, "sometimes"));
    CU_ASSERT_EQUAL(ERR_GET_LIB(ERR_peek_error_data(&text, NULL)), ERR_LIB_PROV);
    CU_ASSERT_PTR_NOT_NULL(strstr(text, "\"sometimes\" for OSSL_GPU_OFFLOAD"));
    ERR_clear_error();
    OSSL_LIB_CTX_free(library);
}

static void contexts_have_their_own_settings_and_counters(void)
{
    OSSL_LIB_CTX *off = og_library_with_gpu("offload = never", "");
    OSSL_LIB_CTX *lost = og_library_with_gpu("socket = /nonexistent/ossl-gpu", "");
    OSSL_LIB_CTX *on = og_library_with_gpu("", "");

    CU_ASSERT(new_key_signs(off, (struct og_work){.cpu = 1}));
    CU_ASSERT(new_key_signs(lost, (struct og_work){.cpu = 1}));
    CU_ASSERT(signs_on_device(on) && signs_on_device(og_subject));
    CU_ASSERT(og_counter(off, "cpu_offload_off") == 1 && og_counter(off, "cpu_no_service") == 0);
    CU_ASSERT(og_counter(lost, "cpu_offload_off") == 0 && og_counter(lost, "cpu_no_service") == 1);
    OSSL_LIB_CTX_free(off);
    OSSL_LIB_CTX_free(lost);
    OSSL_LIB_CTX_free(on);
    CU_ASSERT(signs_on_device(og_subject));
}

static void keys_survive_unloading_and_reloading(void)
{
    size_t descriptors = count_entries("/proc/self/fd");
    OSSL_LIB_CTX *library = empty_library();
    OSSL_PROVIDER *gpu = load_by_name(library, "always");
    EVP_PKEY *key = og_plain_key(library);

    CU_ASSERT(signs_rightly(library, key));
    OSSL_PROVIDER_unload(gpu);
    CU_ASSERT_STRING_EQUAL(signer(library, NULL), "default");
    CU_ASSERT(signs_rightly(library, key));

    gpu = load_by_name(library, "always");
    CU_ASSERT(signs_rightly(library, key));
    CU_ASSERT(
        og_work_since_is(library, (struct og_work){0}, (struct og_work){.device_private = 2}));
    OSSL_PROVIDER_unload(gpu);
    /* The provider's teardown then comes with the key's. */
    OSSL_LIB_CTX_free(library);
    EVP_PKEY_free(key);
    CU_ASSERT_EQUAL(count_entries("/proc/self/fd"), descriptors);
}

static char foreign_error[256];

static int no_parameters(const OSSL_CORE_HANDLE *handle, OSSL_PARAM params[])
{
    (void)handle;
    (void)params;
    return 1;
}

static void ignore_new_error(const OSSL_CORE_HANDLE *handle)
{
    (void)handle;
}

static void ignore_origin(const OSSL_CORE_HANDLE *handle, const char *file, int line,
                          const char *function)
{
    (void)handle;
    (void)file;
    (void)line;
    (void)function;
}

__attribute__((format(printf, 3, 0))) static void
keep_error(const OSSL_CORE_HANDLE *handle, uint32_t reason, const char *format, va_list arguments)
{
    (void)handle;
    (void)reason;
    vsnprintf(foreign_error, sizeof(foreign_error), format, arguments);
}

/* This program plays the core, as one that has OpenSSL linked in statically does. */
static void another_libcrypto_is_refused(void)
{
    static const OSSL_DISPATCH core[] = {
        {OSSL_FUNC_CORE_GET_PARAMS, (void (*)(void))no_parameters},
        {OSSL_FUNC_CORE_NEW_ERROR, (void (*)(void))ignore_new_error},
        {OSSL_FUNC_CORE_SET_ERROR_DEBUG, (void (*)(void))ignore_origin},
        {OSSL_FUNC_CORE_VSET_ERROR, (void (*)(void))keep_error},
        {0, NULL},
    };
    const OSSL_DISPATCH *functions = NULL;
    void *context = NULL;
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/gpu.so", og_module_folder());
    void *module = dlopen(path, RTLD_NOW);
    CU_ASSERT_PTR_NOT_NULL(module);
    if (module == NULL)
        return;
    OSSL_provider_init_fn *start = (OSSL_provider_init_fn *)dlsym(module, "OSSL_provider_init");
    CU_ASSERT_EQUAL(start(NULL, core, &functions, &context), 0);
    CU_ASSERT_PTR_NOT_NULL(strstr(foreign_error, "does not use the libcrypto"));
    dlclose(module);
}

int main(int count, char **arguments)
{
    static const struct og_test tests[] = {
        OG_TEST(loading_and_light_use_open_nothing),
        OG_TEST(loading_by_name_needs_nothing_else),
        OG_TEST(loading_by_name_respects_the_default_query),
        OG_TEST(a_fips_query_never_finds_the_provider),
        OG_TEST(providers_may_be_listed_in_any_order),
        OG_TEST(without_the_default_provider_nothing_is_offered_until_it_comes),
        OG_TEST(fips_mode_that_was_set_in_code_survives_the_shipped_file),
        OG_TEST(a_program_may_load_the_file_before_openssl_does),
        OG_TEST(a_slip_is_found_although_the_usual_file_has_the_provider_too),
        OG_TEST(a_bad_setting_is_named_and_leaves_rsa_to_the_default_provider),
        OG_TEST(a_bad_variable_fails_the_load_with_an_error),
        OG_TEST(contexts_have_their_own_settings_and_counters),
        OG_TEST(keys_survive_unloading_and_reloading),
        OG_TEST(another_libcrypto_is_refused),
    };

    if (count == 3 && strcmp(arguments[1], "--load") == 0)
        return load_the_file_before_openssl_does(arguments[2]);
    return og_provider_test_main("loading", tests, OG_COUNT(tests));
}
