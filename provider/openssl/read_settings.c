/*
 * The core answers for a name that it is asked about, but cannot list the names in a provider's
 * section, and drops a line whose value happens to name a section. So where the core's answers show
 * that the provider was configured by OpenSSL's usual file, the settings are read from there. For
 * any other file, it is asked about the real settings and every name that is one slip away.
 */
#include "openssl/read_settings.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include <openssl/core_names.h>
#include <openssl/err.h>

#include "client/cnf_sections.h"

enum {
    NAME_BYTES = 32
};

struct search {
    const struct og_core *core;
    struct og_settings *settings;
    char *error;
    bool has_section;
    bool refused;
};

/* An unknown name is refused. */
static void apply(struct search *search, const char *name, const char *value)
{
    if (!search->refused && !og_cnf_is_openssls(name))
        search->refused = !og_settings_set(search->settings, name, value, search->error);
}

static void try_name(struct search *search, const char *name)
{
    const char *value = og_core_parameter(search->core, name);

    search->has_section |= value != NULL;
    if (value != NULL)
        apply(search, name, value);
}

static CONF *load_default_file(void)
{
    char *path = CONF_get1_default_config_file();
    CONF *file = NULL;
    struct stat status;

    /* A pipe has been drained already, and opening it again could block. */
    if (path != NULL && stat(path, &status) == 0 && S_ISREG(status.st_mode))
        file = NCONF_new(NULL);
    if (file != NULL && NCONF_load(file, path, NULL) <= 0) {
        NCONF_free(file);
        file = NULL;
    }
    OPENSSL_free(path);
    return file;
}

/* Whether the core has this section's lines, as far as it would keep them, and no other setting. */
static bool is_in_use(const struct og_core *core, const CONF *file, const char *section)
{
    STACK_OF(CONF_VALUE) *lines = og_cnf_lines(file, section);

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
        const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
        const char *value = og_core_parameter(core, line->name);
        if (og_cnf_lines(file, line->value) == NULL &&
            (value == NULL || strcmp(value, line->value) != 0))
            return false;
    }
    for (const char *const *name = og_setting_names; *name != NULL; name++)
        if (og_core_parameter(core, *name) != NULL && og_cnf_value(file, section, *name) == NULL)
            return false;
    return lines != NULL;
}

/* OpenSSL passes over all but one section for a provider. Here each counts, and the last wins. */
static bool read_sections(struct search *search, const CONF *file, const char *start)
{
    const char *provider = og_core_parameter(search->core, OSSL_PROV_PARAM_CORE_PROV_NAME);
    const char *section;
    bool found = false;

    for (int n = 0; (section = og_cnf_provider_section(file, start, provider, n)) != NULL; n++)
        found |= is_in_use(search->core, file, section);
    for (int n = 0; (section = og_cnf_provider_section(file, start, provider, n)) != NULL; n++) {
        STACK_OF(CONF_VALUE) *lines = og_cnf_lines(file, section);
        for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
            const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
            if (found)
                apply(search, line->name, line->value);
            else
                try_name(search, line->name);
        }
    }
    return found;
}

/* Any line before the first section may be the one that the program starts from. */
static bool read_default_file(struct search *search)
{
    ERR_set_mark();
    CONF *file = load_default_file();
    STACK_OF(CONF_VALUE) *starts = file != NULL ? og_cnf_lines(file, "default") : NULL;
    bool found =
        file != NULL && read_sections(search, file, og_cnf_value(file, "default", "openssl_conf"));

    for (int i = 0; !found && i < sk_CONF_VALUE_num(starts); i++)
        found = read_sections(search, file, sk_CONF_VALUE_value(starts, i)->value);
    NCONF_free(file);
    ERR_pop_to_mark();
    return found;
}

/* Tries `name` with `removed` characters at `at` replaced by `added`. */
static void try_edit(struct search *search, const char *name, size_t at, size_t removed,
                     const char *added)
{
    char edited[NAME_BYTES];

    if (at + removed > strlen(name))
        return;
    memcpy(edited, name, at);
    stpcpy(stpcpy(edited + at, added), name + at + removed);
    try_name(search, edited);
}

static void try_slips_of(struct search *search, const char *name)
{
    char capitals[NAME_BYTES] = "";

    for (size_t at = 0; at <= strlen(name); at++) {
        capitals[at] = (char)toupper((unsigned char)name[at]);
        try_edit(search, name, at, 1, capitals + at);
        try_edit(search, name, at, 1, "");
        if (at > 0)
            try_edit(search, name, at - 1, 2, (char[]){name[at], name[at - 1], '\0'});
        for (const char *letter = "abcdefghijklmnopqrstuvwxyz_-"; *letter != '\0'; letter++) {
            try_edit(search, name, at, 0, (char[]){*letter, '\0'});
            try_edit(search, name, at, 1, (char[]){*letter, '\0'});
        }
    }
    try_name(search, capitals);
}

bool og_read_settings(const struct og_core *core, struct og_settings *settings,
                      char error[OG_SETTING_ERROR_BYTES])
{
    struct search search = {.core = core, .settings = settings, .error = error};

    og_settings_init(settings);
    for (const char *const *name = og_setting_names; *name != NULL; name++)
        try_name(&search, *name);
    try_name(&search, "activate");
    try_name(&search, "module");
    /* Another library context has a file of its own, however like the usual one that looks. */
    bool has_seen_all =
        read_default_file(&search) && og_core_library(core) == OSSL_LIB_CTX_get0_global_default();
    if (search.has_section && !has_seen_all)
        for (const char *const *name = og_setting_names; *name != NULL; name++)
            try_slips_of(&search, *name);
    return !search.refused && og_settings_read_environment(settings, error) &&
           og_settings_agree(settings, error);
}
