#include "tools/check/host_policy.h"

#include <stdlib.h>
#include <string.h>

#include <openssl/err.h>

#include "client/cnf_sections.h"
#include "tools/check/findings.h"
#include "tools/check/openssl_cnf.h"
#include "tools/check/scratch.h"

/* What the last default_properties line to take effect says. */
struct query {
    const char *section; /* NULL if there is no such line */
    const char *clauses; /* each between commas */
    bool follows_provider;
    bool has_fips_mode;
};

const char *og_system_file(void)
{
    return og_resolve(OPENSSL_info(OPENSSL_INFO_CONFIG_DIR), "openssl.cnf");
}

static const char *first_missing(const CONF *system, const CONF *file)
{
    STACK_OF(OPENSSL_CSTRING) *sections = NCONF_get_section_names(system);
    const char *missing = NULL;

    for (int i = 0; missing == NULL && i < sk_OPENSSL_CSTRING_num(sections); i++) {
        const char *section = sk_OPENSSL_CSTRING_value(sections, i);
        STACK_OF(CONF_VALUE) *lines = og_cnf_lines(system, section);
        for (int j = 0; missing == NULL && j < sk_CONF_VALUE_num(lines); j++) {
            const char *name = sk_CONF_VALUE_value(lines, j)->name;
            if (NCONF_get_string(file, section, name) == NULL)
                missing = og_format("%s in [%s]", name, section);
        }
    }
    sk_OPENSSL_CSTRING_free(sections);
    return missing;
}

void og_check_system_file(const struct og_program *program, const CONF *file)
{
    const char *chosen = getenv("OSSL_GPU_SYSTEM_CONF");
    const char *path = chosen != NULL ? chosen : og_system_file();
    CONF *system = NCONF_new(NULL);
    const char *missing =
        system != NULL && NCONF_load(system, path, NULL) > 0 ? first_missing(system, file) : NULL;

    if (missing != NULL)
        og_warn(
            OG_OPENSSL_CNF,
            og_format("%s replaces %s, so its TLS policy and other settings are lost, such as %s",
                      program->openssl_cnf, path, missing),
            og_format("use the openssl.cnf that comes with ossl-gpu, or begin this one with "
                      "\".include %s\"",
                      path));
    NCONF_free(system);
    ERR_clear_error();
}

/* Spaces and quotes are optional in a query. */
static const char *squeeze(const char *query)
{
    char *squeezed = og_format(",%s,", query);
    char *out = squeezed;

    for (const char *at = squeezed; *at != '\0'; at++)
        if (strchr(" \t\"'", *at) == NULL)
            *out++ = *at;
    *out = '\0';
    return squeezed;
}

static bool lists(const CONF *file, const char *list, const char *gpu)
{
    STACK_OF(CONF_VALUE) *lines = og_cnf_lines(file, list);

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++)
        if (sk_CONF_VALUE_value(lines, i)->value == gpu)
            return true;
    return false;
}

static struct query find_query(const CONF *file, const char *init, const char *gpu)
{
    STACK_OF(CONF_VALUE) *lines = og_cnf_lines(file, init);
    struct query query = {.clauses = ""};
    bool has_started = false;

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
        const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
        const char *properties = og_cnf_value(file, line->value, "default_properties");
        const char *fips_mode = og_cnf_value(file, line->value, "fips_mode");
        has_started |= lists(file, line->value, gpu);
        if (!og_starts_with(line->name, "alg_section"))
            continue;
        if (properties != NULL)
            query = (struct query){line->value, squeeze(properties), has_started, false};
        query.has_fips_mode |= fips_mode != NULL && strspn(fips_mode, "yYtT") > 0;
    }
    return query;
}

static bool has(const struct query *query, const char *text)
{
    return strcasestr(query->clauses, text) != NULL;
}

/* As the libraries of Ubuntu and RHEL decide it. */
static bool is_fips_host(void)
{
    const char *forced = getenv("OPENSSL_FORCE_FIPS_MODE");
    const char *flag =
        forced != NULL ? forced : og_read_file("/proc/sys/crypto/fips_enabled", NULL);

    return flag != NULL && flag[0] != '0';
}

static bool fail(const struct og_program *program, const char *finding, const char *fix)
{
    return og_fail(OG_OPENSSL_CNF, og_format("%s: %s", program->openssl_cnf, finding), fix);
}

bool og_check_query(const struct og_program *program, const CONF *file, const char *init,
                    const char *gpu)
{
    const struct query query = find_query(file, init, gpu);
    const char *removal = og_format("remove default_properties from [%s]",
                                    query.section != NULL ? query.section : "");
    const char *addition = og_format("%s, or put \"" OG_PREFERENCE "\" in it", removal);

    if (query.has_fips_mode || has(&query, ",fips=yes,") || has(&query, ",fips,"))
        return fail(program, "fips=yes excludes the gpu provider, which is not validated",
                    "remove fips=yes or fips_mode, if this program may do without FIPS");
    if (query.section != NULL && is_fips_host())
        return fail(program, "default_properties takes programs on this host out of FIPS mode",
                    removal);
    if (og_find_statement(program->haproxy_global, "ssl-propquery") != NULL)
        return true;
    if (has(&query, ",provider=gpu,") || has(&query, ",ossl.gpu=yes,") || has(&query, ",ossl.gpu,"))
        return fail(program,
                    "asking for gpu without the question mark makes every other algorithm fail",
                    addition);
    if (has(&query, ",?provider=gpu,") || has(&query, "," OG_PREFERENCE ",") ||
        has(&query, ",?ossl.gpu,"))
        return true;
    if (has(&query, ",?provider="))
        return fail(program, "default_properties prefers another provider, and gpu leaves it so",
                    og_format("%s, if that provider is not needed", removal));
    return !query.follows_provider ||
           fail(program,
                "default_properties comes after the provider and replaces its preference, so RSA "
                "may go to the default one",
                addition);
}
