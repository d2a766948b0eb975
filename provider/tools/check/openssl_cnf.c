/*
 * OpenSSL passes over most mistakes in its configuration without a word. This follows the chain of
 * sections that it would follow, in its own parser's reading, and names the link that is missing.
 */
#include "tools/check/openssl_cnf.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/conf.h>
#include <openssl/err.h>

#include "tools/check/findings.h"
#include "tools/check/scratch.h"

#define PREFERENCE "?provider=gpu"

struct file {
    struct og_program *program;
    const char *path;
    CONF *conf;
    const char *init, *providers; /* sections, or NULL */
};

const char *og_openssl_error(void)
{
    const char *detail = "";
    unsigned long code = ERR_get_error_all(NULL, NULL, NULL, &detail, NULL);
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    const char *text = code == 0 ? ""
                                 : og_format("%s%s%s", reason != NULL ? reason : "error",
                                             detail[0] != '\0' ? ", " : "", detail);

    ERR_clear_error();
    return text;
}

const char *og_module_folder(void)
{
    const char *chosen = getenv("OPENSSL_MODULES");

    return chosen != NULL ? chosen : OPENSSL_info(OPENSSL_INFO_MODULES_DIR);
}

const char *og_find_module(void)
{
    char self[PATH_MAX];
    const char *folder = og_folder_of(realpath("/proc/self/exe", self) != NULL ? self : "/");
    const char *own = OPENSSL_info(OPENSSL_INFO_MODULES_DIR);
    const char *const places[] = {getenv("OPENSSL_MODULES"), folder, own};

    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++)
        if (places[i] != NULL && access(og_resolve(places[i], "gpu.so"), R_OK) == 0)
            return og_resolve(NULL, og_resolve(places[i], "gpu.so"));
    const char *under_prefix = og_resolve(og_folder_of(folder), OG_PRIVATE_MODULE_DIR "/gpu.so");
    return access(under_prefix, R_OK) == 0 ? under_prefix : NULL;
}

static bool fail(const struct file *file, const char *finding, const char *fix)
{
    return og_fail(OG_OPENSSL_CNF, og_format("%s: %s", file->path, finding), fix);
}

static void warn(const struct file *file, const char *finding, const char *fix)
{
    og_warn(OG_OPENSSL_CNF, og_format("%s: %s", file->path, finding), fix);
}

static STACK_OF(CONF_VALUE) * lines_of(const struct file *file, const char *section)
{
    return section != NULL ? NCONF_get_section(file->conf, section) : NULL;
}

/* OpenSSL ignores a prefix that ends in a dot. */
static const char *name_of(const CONF_VALUE *line)
{
    const char *dot = strchr(line->name, '.');

    return dot != NULL ? dot + 1 : line->name;
}

/* Unlike NCONF_get_string, this does not go on to the default section. */
static const char *value_of(const struct file *file, const char *section, const char *name)
{
    STACK_OF(CONF_VALUE) *lines = lines_of(file, section);
    const char *value = NULL;

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++)
        if (og_equal(name_of(sk_CONF_VALUE_value(lines, i)), name))
            value = sk_CONF_VALUE_value(lines, i)->value;
    return value;
}

/* The section that configures a provider, given the section that lists them. */
static const char *provider_section(const struct file *file, const char *list, const char *name)
{
    STACK_OF(CONF_VALUE) *lines = lines_of(file, list);

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
        const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
        const char *identity = value_of(file, line->value, "identity");
        if (og_equal(identity != NULL ? identity : name_of(line), name))
            return line->value;
    }
    return NULL;
}

static const char *any_section_with(const struct file *file, const char *name)
{
    STACK_OF(OPENSSL_CSTRING) *sections = NCONF_get_section_names(file->conf);
    const char *found = NULL;

    for (int i = 0; i < sk_OPENSSL_CSTRING_num(sections); i++)
        if (value_of(file, sk_OPENSSL_CSTRING_value(sections, i), name) != NULL)
            found = sk_OPENSSL_CSTRING_value(sections, i);
    sk_OPENSSL_CSTRING_free(sections);
    return found;
}

/* An application's name in the default section that leads to the provider. */
static const char *other_application(const struct file *file)
{
    STACK_OF(CONF_VALUE) *lines = lines_of(file, "default");

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
        const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
        if (provider_section(file, value_of(file, line->value, "providers"), "gpu") != NULL)
            return line->name;
    }
    return NULL;
}

static bool explain_absence(const struct file *file)
{
    const char *application = other_application(file);
    const char *misplaced = any_section_with(file, "openssl_conf");
    const char *unreached = any_section_with(file, "gpu");
    const char *wanted = file->program->application;

    if (og_equal(application, "openssl_conf"))
        return fail(
            file,
            og_format("\"%s = %s\" replaces openssl_conf for this program", wanted, file->init),
            og_format("remove that line, or set up the provider in [%s] too", file->init));
    if (application != NULL)
        return fail(file,
                    og_format("only programs that ask for the name \"%s\" get the provider, and "
                              "nginx does so only from 1.25.2",
                              application),
                    og_format("write openssl_conf in place of %s, or check with --app %s",
                              application, application));
    if (file->init == NULL && misplaced != NULL)
        return fail(file,
                    og_format("openssl_conf is inside [%s], where it has no effect", misplaced),
                    "move it above the first section, and above any .include");
    if (file->init != NULL && lines_of(file, file->init) == NULL)
        return fail(file, og_format("there is no section [%s]", file->init),
                    "add it, or correct the name after \"openssl_conf =\"");
    if (file->providers != NULL && lines_of(file, file->providers) == NULL)
        return fail(
            file, og_format("there is no section [%s]", file->providers),
            og_format("add it, or correct the name after \"providers =\" in [%s]", file->init));
    if (unreached == NULL)
        return fail(file, "the gpu provider is not mentioned",
                    "add the lines that ossl-gpu-provider(7) lists, or name the program's own file "
                    "with --openssl-cnf");
    const char *fix = file->init == NULL
                          ? "add \"openssl_conf = openssl_init\" above the first section"
                      : file->providers == NULL
                          ? og_format("add \"providers = %s\" to [%s]", unreached, file->init)
                          : og_format("move that line to [%s]", file->providers);
    return fail(file, og_format("[%s] lists gpu, but OpenSSL never reads that section", unreached),
                fix);
}

static bool is_activated(const struct file *file, const char *provider, const char *section)
{
    static const char *const yes[] = {"1", "yes", "true", "on"};
    const char *value = value_of(file, section, "activate");

    if (lines_of(file, section) == NULL)
        return fail(file, og_format("there is no section [%s]", section),
                    og_format("add it with \"activate = 1\", or correct the name after \"%s =\"",
                              provider));
    for (size_t i = 0; value != NULL && i < sizeof(yes) / sizeof(yes[0]); i++)
        if (strcasecmp(value, yes[i]) == 0)
            return true;
    const char *fix = og_format("set \"activate = 1\" in [%s]", section);
    if (value == NULL || OPENSSL_version_major() > 3 || OPENSSL_version_minor() >= 3)
        return fail(file, og_format("the %s provider is not activated", provider), fix);
    warn(file,
         og_format("this OpenSSL takes \"activate = %s\" for yes, and later ones do not", value),
         fix);
    return true;
}

static bool read_settings(const struct file *file, const char *section)
{
    STACK_OF(CONF_VALUE) *lines = lines_of(file, section);
    char error[OG_SETTING_ERROR_BYTES];
    bool good = true;

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
        const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
        bool is_openssls = strstr(" activate module identity soft_load ",
                                  og_format(" %s ", name_of(line))) != NULL;
        if (!is_openssls &&
            !og_settings_set(&file->program->settings, line->name, line->value, error))
            good = fail(file, og_format("the provider loads, but stays inactive: %s", error),
                        og_format("correct or remove that line in [%s]", section));
    }
    return good;
}

static bool has_module(const struct file *file, const char *section)
{
    const char *setting = value_of(file, section, "module");
    const char *path = og_resolve(og_module_folder(), setting != NULL ? setting : "gpu.so");
    const char *found = og_find_module();
    const char *fix = og_format("set \"module = %s\" in [%s]",
                                found != NULL ? found : "/path/to/gpu.so", section);

    file->program->module = og_format("%s", path);
    if (access(path, R_OK) != 0)
        return fail(file, og_format("there is no module %s, so programs start without it", path),
                    fix);
    if (file->program->name != NULL && getenv("OPENSSL_MODULES") != NULL &&
        (setting == NULL || setting[0] != '/'))
        warn(file, "the module is found only through OPENSSL_MODULES, which a service may lack",
             fix);
    return true;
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

static bool check_query(const struct file *file, const char *query, const char *fix)
{
    const char *clauses = squeeze(query != NULL ? query : "");

    if (strcasestr(clauses, ",fips=yes,") != NULL || strcasestr(clauses, ",fips,") != NULL)
        return fail(file, "fips=yes excludes the gpu provider, which is not validated",
                    "remove fips=yes or fips_mode, if this program may do without FIPS");
    if (strcasestr(clauses, ",provider=gpu,") != NULL)
        return fail(file, "provider=gpu without the question mark makes every other algorithm fail",
                    fix);
    return strcasestr(clauses, "," PREFERENCE ",") != NULL ||
           fail(file, "nothing prefers the gpu provider, so RSA may go to the default one", fix);
}

static bool is_preferred(const struct file *file)
{
    const char *section = value_of(file, file->init, "alg_section");
    const char *fips_mode = value_of(file, section, "fips_mode");
    const char *line = "default_properties = " PREFERENCE;

    if (og_child(file->program->haproxy_global, "ssl-propquery") != NULL)
        return true;
    if (section == NULL)
        return check_query(file, NULL,
                           og_format("add \"alg_section = algorithms\" to [%s], and a section "
                                     "[algorithms] with \"%s\"",
                                     file->init, line));
    bool is_fips =
        fips_mode != NULL && fips_mode[0] != '\0' && strchr("yYtT", fips_mode[0]) != NULL;
    return check_query(file, is_fips ? "fips=yes" : value_of(file, section, "default_properties"),
                       og_format("set \"%s\" in [%s]", line, section));
}

static bool has_default_provider(const struct file *file)
{
    const char *section = provider_section(file, file->providers, "default");

    if (section != NULL)
        return is_activated(file, "default", section);
    return fail(file, "the default provider is not listed, and gpu stays inactive without it",
                og_format("add \"default = default_provider\" to [%s], and a section "
                          "[default_provider] with \"activate = 1\"",
                          file->providers));
}

static bool is_loaded_by_haproxy(const struct og_program *program)
{
    OG_EACH_CHILD(line, program->haproxy_global) {
        if (og_is(line, "ssl-provider") && og_equal(og_word(line, 1), "gpu"))
            return true;
    }
    return false;
}

static bool judge(struct file *file)
{
    const struct og_program *program = file->program;

    file->init = value_of(file, "default", program->application);
    if (file->init == NULL)
        file->init = value_of(file, "default", "openssl_conf");
    file->providers = value_of(file, file->init, "providers");

    const char *section = provider_section(file, file->providers, "gpu");
    if (is_loaded_by_haproxy(program) && value_of(file, section, "activate") == NULL)
        return read_settings(file, section);
    if (section == NULL && program->openssl_cnf_is_implied && program->name == NULL &&
        any_section_with(file, "gpu") == NULL) {
        warn(file, "the gpu provider is not mentioned, so only programs that ask for it use it",
             "name a program's own file with --openssl-cnf; see ossl-gpu-provider(7)");
        return false;
    }
    if (section == NULL)
        return explain_absence(file);
    bool good = is_activated(file, "gpu", section);
    good &= lines_of(file, section) != NULL && has_module(file, section);
    good &= read_settings(file, section);
    good &= has_default_provider(file);
    good &= is_preferred(file);
    if (provider_section(file, file->providers, "pkcs11") != NULL)
        warn(file, "signing fails with a token that exports just the public half of its keys",
             "give programs that use such keys a file without the gpu provider");
    return good;
}

static bool parse(struct file *file)
{
    char *text = NULL;
    long line = 0;

    /* A system need not have the file. */
    if (file->program->openssl_cnf_is_implied && access(file->path, F_OK) != 0)
        return NCONF_load(file->conf, "/dev/null", NULL) > 0;
    const char *problem = og_read_configuration(file->path, &text);
    if (problem != NULL)
        return fail(file, og_format("%s; programs start without it", problem),
                    "correct the path or the file");
    ERR_clear_error();
    if (NCONF_load(file->conf, file->path, &line) <= 0)
        return fail(file, og_format("OpenSSL cannot parse it: %s", og_openssl_error()),
                    og_format("correct line %ld, counting those of included files", line));
    problem = og_openssl_error();
    if (problem[0] != '\0')
        warn(file, og_format("an .include is skipped: %s", problem),
             "give it an absolute path: a relative one depends on the program's working folder");
    return true;
}

bool og_check_openssl_cnf(struct og_program *program)
{
    struct file file = {.program = program, .path = program->openssl_cnf, .conf = NCONF_new(NULL)};
    bool good = file.conf != NULL && parse(&file) && judge(&file);

    NCONF_free(file.conf);
    return good;
}
