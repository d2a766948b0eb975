/*
 * The core answers for a name that it is asked about, but cannot list the names in a provider's
 * section. So unknown settings are found by asking about likely names: every name in OpenSSL's
 * default configuration file or, if the provider was configured some other way, every name that is
 * one slip away from a real setting. Only the core's answer counts, never the file's content.
 */
#include "openssl/read_settings.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

#include <openssl/conf.h>
#include <openssl/core_names.h>
#include <openssl/err.h>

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

static bool is_read_by_openssl(const char *name)
{
    static const char *const names[] = {"activate", "module", "identity", "soft_load"};

    /* OpenSSL ignores a prefix that ends in a dot. */
    const char *dot = strchr(name, '.');
    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
        if (strcmp(dot != NULL ? dot + 1 : name, names[i]) == 0)
            return true;
    return false;
}

/* Applies the setting if the provider's section has that name. An unknown one is refused. */
static void try_name(struct search *search, const char *name)
{
    const char *value = og_core_parameter(search->core, name);
    search->has_section |= value != NULL;
    if (value != NULL && !search->refused && !is_read_by_openssl(name))
        search->refused = !og_settings_set(search->settings, name, value, search->error);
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

/* Returns whether the file mentions the provider. */
static bool try_names_in(struct search *search, const CONF *file)
{
    const char *provider = og_core_parameter(search->core, OSSL_PROV_PARAM_CORE_PROV_NAME);
    STACK_OF(OPENSSL_CSTRING) *sections = NCONF_get_section_names(file);
    bool mentioned = false;

    for (int i = 0; i < sk_OPENSSL_CSTRING_num(sections); i++) {
        STACK_OF(CONF_VALUE) *lines =
            NCONF_get_section(file, sk_OPENSSL_CSTRING_value(sections, i));
        for (int j = 0; j < sk_CONF_VALUE_num(lines); j++) {
            const char *name = sk_CONF_VALUE_value(lines, j)->name;
            mentioned |= provider != NULL && strcmp(name, provider) == 0;
            try_name(search, name);
        }
    }
    sk_OPENSSL_CSTRING_free(sections);
    return mentioned;
}

static bool try_names_in_default_file(struct search *search)
{
    ERR_set_mark();
    CONF *file = load_default_file();
    bool mentioned = file != NULL && try_names_in(search, file);
    NCONF_free(file);
    ERR_pop_to_mark();
    return mentioned;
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
    if (!try_names_in_default_file(&search) && search.has_section)
        for (const char *const *name = og_setting_names; *name != NULL; name++)
            try_slips_of(&search, *name);
    return !search.refused && og_settings_read_environment(settings, error);
}
