#include "openssl/upcalls.h"

#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/params.h>

const OSSL_DISPATCH *og_dispatch_find(const OSSL_DISPATCH *table, int function_id)
{
    for (; table->function_id != 0; table++)
        if (table->function_id == function_id)
            return table;
    return NULL;
}

static bool contains(const struct dl_phdr_info *object, const void *address)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return true;
    }
    return false;
}

static int contains_core_and_libcrypto(struct dl_phdr_info *object, size_t size, void *core_calls)
{
    (void)size;
    /* Addresses of constants, since that of a function may lie in the program's linkage table. */
    return contains(object, core_calls) && contains(object, OpenSSL_version(OPENSSL_VERSION));
}

bool og_core_shares_libcrypto(const struct og_core *core)
{
    /* dladdr would also search all of libcrypto's symbols, which takes longer than all of loading.
     */
    return dl_iterate_phdr(contains_core_and_libcrypto, (void *)core->calls) != 0;
}

OSSL_LIB_CTX *og_core_library(const struct og_core *core)
{
    OSSL_LIB_CTX *library =
        (OSSL_LIB_CTX *)OG_FUNCTION(core->calls, CORE_GET_LIBCTX, core_get_libctx)(core->handle);
    /* NULL stands for the thread's default, which may be another one later. This only reads it. */
    return library != NULL ? library : OSSL_LIB_CTX_set0_default(NULL);
}

const char *og_core_parameter(const struct og_core *core, const char *name)
{
    char *value = NULL;
    OSSL_PARAM request[] = {OSSL_PARAM_utf8_ptr(name, &value, 0), OSSL_PARAM_END};

    OG_FUNCTION(core->calls, CORE_GET_PARAMS, core_get_params)(core->handle, request);
    return value;
}

void og_core_raise(const struct og_core *core, int reason, const char *format, ...)
{
    OSSL_FUNC_core_set_error_debug_fn *set_origin =
        OG_FUNCTION(core->calls, CORE_SET_ERROR_DEBUG, core_set_error_debug);
    OSSL_FUNC_core_vset_error_fn *set_error =
        OG_FUNCTION(core->calls, CORE_VSET_ERROR, core_vset_error);
    va_list arguments;

    OG_FUNCTION(core->calls, CORE_NEW_ERROR, core_new_error)(core->handle);
    set_origin(core->handle, "gpu.so", 0, "OSSL_provider_init");
    va_start(arguments, format);
    set_error(core->handle, ERR_PACK(ERR_LIB_PROV, 0, reason), format, arguments);
    va_end(arguments);
}

void og_print_problem(const char *problem)
{
    int cancel_state;

    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    fprintf(stderr, "OpenSSL error: the gpu provider is not in use: %s\n", problem);
    pthread_setcancelstate(cancel_state, NULL);
}
