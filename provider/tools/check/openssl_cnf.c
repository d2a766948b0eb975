/*
 * OpenSSL passes over most mistakes in its configuration without a word. This follows the chain of
 * sections that it would follow, in its own parser's reading, and names the link that is missing.
 */
#include "tools/check/openssl_cnf.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/conf.h>
#include <openssl/err.h>

#include "client/cnf_sections.h"
#include "tools/check/findings.h"
#include "tools/check/host_policy.h"
#include "tools/check/scratch.h"

struct cnf_file {
    struct og_program *program;
    const char *path;
    CONF *conf;
    const char *init, *providers; /* the starting section and its last list of providers, or NULL */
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

static bool fail(const struct cnf_file *file, const char *finding, const char *fix)
{
    return og_fail(OG_OPENSSL_CNF, og_format("%s: %s", file->path, finding), fix);
}

static void warn(const struct cnf_file *file, const char *finding, const char *fix)
{
    og_warn(OG_OPENSSL_CNF, og_format("%s: %s", file->path, finding), fix);
}

static STACK_OF(CONF_VALUE) * lines_of(const struct cnf_file *file, const char *section)
{
    return og_cnf_lines(file->conf, section);
}

static const char *value_of(const struct cnf_file *file, const char *section, const char *name)
{
    return og_cnf_value(file->conf, section, name);
}

/* Of the sections for a provider, OpenSSL uses the first that activates it. */
static const char *provider_section(const struct cnf_file *file, const char *init, const char *name)
{
    const char *section;

    for (int n = 0; (section = og_cnf_provider_section(file->conf, init, name, n)) != NULL; n++)
        if (value_of(file, section, "activate") != NULL)
            return section;
    return og_cnf_provider_section(file->conf, init, name, 0);
}

static const char *last_list(const struct cnf_file *file, const char *init)
{
    int count = 0;

    while (og_cnf_provider_list(file->conf, init, count) != NULL)
        count++;
    return count > 0 ? og_cnf_provider_list(file->conf, init, count - 1) : NULL;
}

static const char *any_section_with(const struct cnf_file *file, const char *name)
{
    STACK_OF(OPENSSL_CSTRING) *sections = NCONF_get_section_names(file->conf);
    const char *found = NULL;

    for (int i = 0; i < sk_OPENSSL_CSTRING_num(sections); i++) {
        const char *section = sk_OPENSSL_CSTRING_value(sections, i);
        const char *value = value_of(file, section, name);
        /* "providers.gpu" names a list, and no provider. */
        if (value != NULL && value != last_list(file, section))
            found = section;
    }
    sk_OPENSSL_CSTRING_free(sections);
    return found;
}

/* An application's name in the default section that leads to the provider. */
static const char *other_application(const struct cnf_file *file)
{
    STACK_OF(CONF_VALUE) *lines = lines_of(file, "default");

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
        const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
        if (provider_section(file, line->value, "gpu") != NULL)
            return line->name;
    }
    return NULL;
}

static const char *link_fix(const struct cnf_file *file, const char *list)
{
    return og_format("add \"providers.gpu = %s\" at the end of [%s]", list, file->init);
}

static bool explain_absence(const struct cnf_file *file)
{
    const char *application = other_application(file);
    const char *misplaced = any_section_with(file, "openssl_conf");
    const char *unreached = any_section_with(file, "gpu");
    const char *wanted = file->program->application;

    if (og_equal(application, "openssl_conf"))
        return fail(
            file,
            og_format("\"%s = %s\" replaces openssl_conf for this program", wanted, file->init),
            og_format("remove that line, or %s", link_fix(file, unreached)));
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
        return fail(
            file, "the gpu provider is not mentioned",
            "use \"ossl-gpu enable UNIT\" or \"ossl-gpu run -- COMMAND\", or include gpu.cnf "
            "as ossl-gpu-provider(7) shows");
    const char *fix = file->init == NULL
                          ? "add \"openssl_conf = openssl_init\" above the first section"
                          : link_fix(file, unreached);
    return fail(file, og_format("[%s] lists gpu, but OpenSSL never reads that section", unreached),
                fix);
}

static bool is_activated(const struct cnf_file *file, const char *provider, const char *section)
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

static const char *variable_for(const char *setting)
{
    char *variable = og_format("OSSL_GPU_%s", setting);

    for (char *at = variable; *at != '\0'; at++)
        *at = (char)toupper((unsigned char)*at);
    return variable;
}

static void note_assignment(struct og_program *program, const char *setting, const char *value)
{
    struct og_assignment *latest = og_scratch(sizeof(*latest));

    *latest =
        (struct og_assignment){variable_for(setting), og_format("%s", value), program->assignments};
    program->assignments = latest;
}

static bool read_section(const struct cnf_file *file, const char *section)
{
    STACK_OF(CONF_VALUE) *lines = lines_of(file, section);
    char error[OG_SETTING_ERROR_BYTES];
    bool good = true;

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
        const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
        if (og_cnf_is_openssls(line->name))
            continue;
        if (og_settings_set(&file->program->settings, line->name, line->value, error))
            note_assignment(file->program, line->name, line->value);
        else
            good = fail(file, og_format("the provider loads, but stays inactive: %s", error),
                        og_format("correct or remove that line in [%s]", section));
    }
    return good;
}

/* As the provider does, from each section that is named for it, and once from each. */
static bool read_settings(const struct cnf_file *file)
{
    const char *section, *previous = NULL;
    bool good = true;

    for (int n = 0; (section = og_cnf_provider_section(file->conf, file->init, "gpu", n)) != NULL;
         n++, previous = section)
        good &= og_equal(section, previous) || read_section(file, section);
    return good;
}

static bool is_for_gpu(const struct cnf_file *file, const char *section)
{
    STACK_OF(CONF_VALUE) *starts = lines_of(file, "default");
    const char *found;

    for (int i = 0; i < sk_CONF_VALUE_num(starts); i++) {
        const char *start = sk_CONF_VALUE_value(starts, i)->value;
        for (int n = 0; (found = og_cnf_provider_section(file->conf, start, "gpu", n)) != NULL; n++)
            if (og_equal(found, section))
                return true;
    }
    return false;
}

/* "socket" and "backend" may well be meant for something else. */
static void find_stray_settings(const struct cnf_file *file, const char *right_section)
{
    static const char *const names[] = {"offload", "service_user", "autostart", "wait_fd"};
    STACK_OF(OPENSSL_CSTRING) *sections = NCONF_get_section_names(file->conf);

    for (int i = 0; i < sk_OPENSSL_CSTRING_num(sections); i++) {
        const char *section = sk_OPENSSL_CSTRING_value(sections, i);
        for (size_t j = 0; j < sizeof(names) / sizeof(names[0]); j++)
            if (value_of(file, section, names[j]) != NULL && !is_for_gpu(file, section))
                warn(file, og_format("%s is in [%s], where it has no effect", names[j], section),
                     og_format("move it to [%s]", right_section));
    }
    sk_OPENSSL_CSTRING_free(sections);
}

static bool has_module(const struct cnf_file *file, const char *section)
{
    const char *setting = value_of(file, section, "module");
    const char *path = og_resolve(og_module_folder(), setting != NULL ? setting : "gpu.so");
    const char *found = og_find_module();
    const char *fix = og_format("set \"module = %s\" in [%s]",
                                found != NULL ? found : "/path/to/gpu.so", section);

    file->program->module = og_format("%s", path);
    /* A process may have loaded it before changing user. */
    if (access(path, R_OK) != 0 && !(file->program->is_loaded && errno == EACCES))
        return fail(file, og_format("there is no module %s, so programs start without it", path),
                    fix);
    if (file->program->name != NULL && !file->program->is_loaded &&
        getenv("OPENSSL_MODULES") != NULL && (setting == NULL || setting[0] != '/'))
        warn(file, "the module is found only through OPENSSL_MODULES, which a service may lack",
             fix);
    return true;
}

static bool has_default_provider(const struct cnf_file *file)
{
    const char *section = provider_section(file, file->init, "default");

    if (section != NULL)
        return is_activated(file, "default", section);
    return fail(file, "the default provider is not listed, and gpu stays inactive without it",
                og_format("add \"default = default_provider\" to [%s], and a section "
                          "[default_provider] with \"activate = 1\"",
                          file->providers));
}

static enum og_cnf_verdict judge(struct cnf_file *file)
{
    const struct og_program *program = file->program;

    if (program->application != NULL)
        file->init = value_of(file, "default", program->application);
    if (file->init == NULL)
        file->init = value_of(file, "default", "openssl_conf");
    if (program->is_loaded && provider_section(file, file->init, "gpu") == NULL &&
        other_application(file) != NULL) {
        file->program->application = og_format("%s", other_application(file));
        file->init = value_of(file, "default", program->application);
    }
    file->providers = last_list(file, file->init);

    const char *section = provider_section(file, file->init, "gpu");
    if (program->loads_by_name && value_of(file, section, "activate") == NULL) {
        file->program->settings.offload_was_requested = true;
        return read_settings(file) ? OG_CNF_RIGHT : OG_CNF_WRONG;
    }
    if (program->is_loaded && section == NULL)
        return OG_CNF_NOT_THE_SOURCE;
    if (section == NULL && program->openssl_cnf_is_implied && program->name == NULL &&
        any_section_with(file, "gpu") == NULL) {
        warn(file, "the gpu provider is not mentioned, so only programs that ask for it use it",
             "name a program's own file with --openssl-cnf; see ossl-gpu-provider(7)");
        return OG_CNF_WRONG;
    }
    if (section == NULL) {
        explain_absence(file);
        return OG_CNF_WRONG;
    }
    bool good = is_activated(file, "gpu", section);
    good &= lines_of(file, section) != NULL && has_module(file, section);
    good &= read_settings(file);
    good &= has_default_provider(file);
    good &= og_check_query(program, file->conf, file->init, section);
    find_stray_settings(file, section);
    og_check_system_file(program, file->conf);
    return good ? OG_CNF_RIGHT : OG_CNF_WRONG;
}

static bool parse(struct cnf_file *file)
{
    char *text = NULL;
    long line = 0;

    /* A system need not have the file, and a process's may be gone or closed to it by now. */
    if ((file->program->openssl_cnf_is_implied || file->program->is_loaded) &&
        access(file->path, file->program->is_loaded ? R_OK : F_OK) != 0)
        return NCONF_load(file->conf, "/dev/null", NULL) > 0;
    const char *problem = og_read_configuration(file->path, &text);
    if (problem != NULL)
        return fail(file, og_format("%s; programs start without it", problem),
                    "correct the path or the file");
    ERR_clear_error();
    bool parsed = NCONF_load(file->conf, file->path, &line) > 0;
    problem = og_openssl_error();
    if (!parsed && strstr(problem, "\xef\xbb\xbf") != NULL)
        return fail(
            file, "a file that it includes starts with a byte-order mark, and OpenSSL stops there",
            "save that file as UTF-8 without the mark");
    if (!parsed)
        return fail(file, og_format("OpenSSL cannot parse it: %s", problem),
                    og_format("correct line %ld, counting those of included files", line));
    if (problem[0] != '\0')
        warn(file, og_format("an .include is skipped: %s", problem),
             "correct its path, and make it absolute: a relative one depends on the program's "
             "working folder");
    return true;
}

enum og_cnf_verdict og_check_openssl_cnf(struct og_program *program)
{
    struct cnf_file file = {
        .program = program, .path = program->openssl_cnf, .conf = NCONF_new(NULL)};
    enum og_cnf_verdict verdict = file.conf != NULL && parse(&file) ? judge(&file) : OG_CNF_WRONG;

    NCONF_free(file.conf);
    return verdict;
}

void og_choose_openssl_cnf(struct og_program *program, const char *named, const char *folder)
{
    const char *variable = getenv("OPENSSL_CONF");
    const bool is_off = og_equal(variable, "") || og_equal(variable, "/dev/null");
    const char *usual = is_off ? "/dev/null" : variable != NULL ? variable : og_system_file();

    program->openssl_cnf_is_implied = named == NULL && (variable == NULL || is_off);
    program->openssl_cnf = og_resolve(folder, named != NULL ? named : usual);
}

bool og_check_settings(struct og_program *program)
{
    struct og_settings *settings = &program->settings;
    char error[OG_SETTING_ERROR_BYTES];

    if (!og_settings_read_environment(settings, error))
        return og_fail("settings", og_format("the provider loads, but stays inactive: %s", error),
                       "correct or unset that variable");
    if (!og_settings_agree(settings, error))
        return og_fail("settings", og_format("the provider loads, but stays inactive: %s", error),
                       "set socket to the path of the mounted socket");
    for (const char *const *name = og_setting_names; *name != NULL; name++) {
        const char *value = getenv(variable_for(*name));
        if (value != NULL && value[0] != '\0')
            note_assignment(program, *name, value);
    }
    if (settings->offload == OG_OFFLOAD_NEVER)
        og_fail("settings", "offload is \"never\"",
                "remove \"offload = never\" from openssl.cnf, unset OSSL_GPU_OFFLOAD, and restart "
                "the program");
    if (settings->shared_wait_fd && program->is_async)
        og_fail(
            "settings",
            og_format("wait_fd is \"shared\", but %s needs one for each connection, and may crash",
                      program->name),
            "remove \"wait_fd = shared\" from openssl.cnf, and unset OSSL_GPU_WAIT_FD");
    return true;
}
