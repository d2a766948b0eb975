/*
 * A program may be loading a file of its own before OpenSSL has loaded the usual one. Most calls
 * about providers and queries would then load that first, and find the lock held that is around
 * this provider's start. So the work here is done by those that do not.
 */
#include "openssl/activation.h"

#include <string.h>

#include <openssl/conf.h>
#include <openssl/err.h>
#include <openssl/provider.h>

#define PROPERTY "ossl.gpu"

/* The library context as this provider finds it. */
struct survey {
    const struct og_core *core;
    char *query;
    const OSSL_CORE_HANDLE *default_provider; /* the default provider, if it is active */
    bool has_others, has_fips;
};

static int note_provider(const OSSL_CORE_HANDLE *provider, void *argument)
{
    struct survey *survey = argument;
    const char *name = OG_FUNCTION(survey->core->calls, PROVIDER_NAME, provider_name)(provider);

    if (strcmp(name, "default") == 0)
        survey->default_provider = provider;
    else
        survey->has_others = true;
    survey->has_fips |= strcmp(name, "fips") == 0;
    return 1;
}

static int ignore_provider(const OSSL_CORE_HANDLE *provider, void *unused)
{
    (void)provider;
    (void)unused;
    return 1;
}

static int copy_query(const char *query, void *argument)
{
    struct survey *survey = argument;

    OPENSSL_free(survey->query);
    survey->query = OPENSSL_strdup(query);
    return 1;
}

/* OpenSSL 3.0 has no getter for the query, but tells a provider that subscribes to changes. */
static bool take_survey(const struct og_core *core, struct survey *survey)
{
    OSSL_FUNC_provider_register_child_cb_fn *subscribe =
        OG_FUNCTION(core->calls, PROVIDER_REGISTER_CHILD_CB, provider_register_child_cb);
    OSSL_FUNC_provider_deregister_child_cb_fn *unsubscribe =
        OG_FUNCTION(core->calls, PROVIDER_DEREGISTER_CHILD_CB, provider_deregister_child_cb);

    *survey = (struct survey){.core = core};
    if (subscribe(core->handle, note_provider, ignore_provider, copy_query, survey))
        unsubscribe(core->handle);
    return survey->query != NULL;
}

/* Whether a clause starts so. The core spells the query in one canonical way. */
static bool has_clause(const char *query, const char *start)
{
    for (const char *at = query; (at = strstr(at, start)) != NULL; at++)
        if (at == query || at[-1] == ',')
            return true;
    return false;
}

static bool uses_fips(const struct survey *survey)
{
    return survey->has_fips || has_clause(survey->query, "fips=yes") ||
           has_clause(survey->query, "?fips=yes");
}

static bool has_chosen(const char *query)
{
    return strstr(query, PROPERTY) != NULL || has_clause(query, "?provider!=gpu") ||
           (has_clause(query, "?provider=") && !has_clause(query, "?provider=gpu"));
}

static bool write_configuration(BIO *text, const char *query)
{
    bool written = BIO_puts(text, "openssl_conf = start\n[start]\nalg_section = algorithms\n"
                                  "[algorithms]\ndefault_properties = ") > 0;

    for (const char *at = query; *at != '\0'; at++)
        written &= BIO_printf(text, "%s%c", strchr("\\\"'`$#", *at) != NULL ? "\\" : "", *at) > 0;
    return written && BIO_printf(text, "%s?" PROPERTY "=yes\n", query[0] != '\0' ? "," : "") > 0;
}

/* In place of EVP_set_default_properties, which loads the usual file. */
static bool add_preference(const struct survey *survey, OSSL_LIB_CTX *library)
{
    if (uses_fips(survey) || has_chosen(survey->query))
        return true;

    BIO *text = BIO_new(BIO_s_mem());
    CONF *file = NCONF_new_ex(library, NULL);
    bool added = text != NULL && file != NULL && write_configuration(text, survey->query) &&
                 NCONF_load_bio(file, text, NULL) > 0 && CONF_modules_load(file, NULL, 0) > 0;
    NCONF_free(file);
    BIO_free(text);
    return added;
}

static bool activate(const struct og_core *core, OSSL_LIB_CTX *library, const char *name)
{
    OSSL_PROVIDER *provider = OSSL_PROVIDER_load(library, name);
    if (provider == NULL)
        return false;
    /*
     * Drop the reference and keep the activation, which leaves it as if OpenSSL had loaded it.
     * Teardown could not unload it: that may come after the library context is gone.
     */
    return OG_FUNCTION(core->calls, PROVIDER_FREE, provider_free)((OSSL_CORE_HANDLE *)provider, 0);
}

bool og_activate_beside_default(const struct og_core *core, OSSL_LIB_CTX *library)
{
    struct survey survey;
    bool done = take_survey(core, &survey) &&
                (uses_fips(&survey) ||
                 (activate(core, library, "default") && add_preference(&survey, library)));

    OPENSSL_free(survey.query);
    return done;
}

/* The file activates the default provider, so that programs work even if gpu.so does not load. */
static void correct_stand_in(const struct survey *survey, OSSL_LIB_CTX *library)
{
    const struct og_core default_provider = {survey->default_provider, survey->core->calls};

    if (default_provider.handle == NULL ||
        og_core_parameter(&default_provider, "gpu_stand_in") == NULL)
        return;
    if (survey->has_others) {
        /* With 1, this undoes one activation and leaves the references alone. */
        OG_FUNCTION(default_provider.calls, PROVIDER_FREE, provider_free)
        (default_provider.handle, 1);
    } else if (has_clause(survey->query, "fips=yes")) {
        /* On a FIPS host, Ubuntu's library falls back on these. */
        ERR_set_mark();
        if (activate(survey->core, library, "fips"))
            activate(survey->core, library, "base");
        ERR_pop_to_mark();
    }
}

bool og_activate_from_file(const struct og_core *core, OSSL_LIB_CTX *library, bool has_offers)
{
    struct survey survey;
    bool done = take_survey(core, &survey);

    if (done)
        correct_stand_in(&survey, library);
    done = done && (!has_offers || add_preference(&survey, library));
    OPENSSL_free(survey.query);
    return done;
}
