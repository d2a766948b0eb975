#include "tools/run/configuration.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/crypto.h>
#include <openssl/err.h>

#include "client/cnf_sections.h"
#include "tools/check/scratch.h"

/* The names under which programs look for the section to start from. */
static const char *const starts[] = {"openssl_conf", "nodejs_conf", "nginx"};

enum {
    STARTS = sizeof(starts) / sizeof(starts[0]),
};

static const char *escaped(const char *value)
{
    char *copy = og_scratch(2 * strlen(value) + 1);

    for (char *end = copy; *value != '\0'; value++) {
        if (strchr("\\\"'`$#", *value) != NULL)
            *end++ = '\\';
        *end++ = *value;
    }
    return copy;
}

static const char *include_line(const char *path)
{
    return path != NULL ? og_format(".include %s\n", escaped(path)) : "";
}

/* Through .include, as the program will read it. Returns NULL, or what is wrong. */
static const char *load(CONF *file, const char *path)
{
    struct stat status;
    bool exists = path != NULL && stat(path, &status) == 0;

    if (exists && !S_ISREG(status.st_mode) && !S_ISCHR(status.st_mode))
        return og_format("%s is not a file", path);
    if (exists && og_has_controls(path))
        return og_format("%s has a control character", path);
    BIO *text = BIO_new_mem_buf(include_line(exists ? path : NULL), -1);
    bool loaded = file != NULL && text != NULL && NCONF_load_bio(file, text, NULL) > 0;
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    BIO_free(text);
    ERR_clear_error();
    if (loaded)
        return NULL;
    return og_format("OpenSSL cannot include %s: %s", path, reason != NULL ? reason : "no memory");
}

static bool has_setting(const CONF *file, const char *name)
{
    const char *start = og_cnf_value(file, "default", starts[0]);
    const char *section = "gpu_provider";

    for (int n = 0; section != NULL; section = og_cnf_provider_section(file, start, "gpu", n++))
        if (og_cnf_value(file, section, name) != NULL)
            return true;
    return false;
}

/* Joining a section that does not exist would hide that mistake, and change what it leads to. */
static const char *joining_lines(const CONF *file)
{
    const char *lines = "";

    for (size_t i = 0; i < STARTS; i++) {
        const char *section = og_cnf_value(file, "default", starts[i]);
        if (og_cnf_lines(file, section) != NULL)
            lines = og_format("%s[%s]\nproviders.gpu = gpu_providers\n", lines, escaped(section));
    }
    return lines;
}

/* Returns NULL, or what is wrong with a value that the text would hold. */
static const char *find_control_character(const CONF *file, const struct og_addition *addition)
{
    const char *values[STARTS + 2] = {addition->original, addition->module};

    for (size_t i = 0; i < STARTS; i++)
        values[i + 2] = og_cnf_value(file, "default", starts[i]);
    for (size_t i = 0; i < sizeof(values) / sizeof(values[0]); i++)
        if (values[i] != NULL && og_has_controls(values[i]))
            return og_format("%s has a control character", values[i]);
    return NULL;
}

/* sshd's sandbox ends a process that opens a socket, and asking for offload waives that care. */
static bool is_sshd(const char *program)
{
    return og_equal(program, "sshd") || og_equal(program, "ssh.service") ||
           og_equal(program, "sshd.service") || og_starts_with(program, "ssh@") ||
           og_starts_with(program, "sshd@");
}

struct og_configuration og_add_provider(const struct og_addition *addition)
{
    CONF *file = NCONF_new(NULL);
    struct og_configuration result = {.problem = load(file, addition->readable)};

    if (result.problem == NULL)
        result.problem = find_control_character(file, addition);
    if (result.problem == NULL) {
        bool sets_offload = !has_setting(file, "offload") && !is_sshd(addition->program);
        result.text = og_format("# Unless the included file names other sections.\n"
                                "openssl_conf = gpu_start\n"
                                "nodejs_conf = gpu_start\n"
                                "%s\n"
                                "[gpu_start]\nproviders.gpu = gpu_providers\n"
                                "%s\n"
                                "[gpu_providers]\ndefault = gpu_fallback\ngpu = gpu_provider\n\n"
                                "[gpu_fallback]\nactivate = 1\ngpu_stand_in = 1\n\n"
                                "[gpu_provider]\nactivate = 1\n%s%s",
                                include_line(addition->original), joining_lines(file),
                                has_setting(file, "module")
                                    ? ""
                                    : og_format("module = %s\n", escaped(addition->module)),
                                sets_offload ? "offload = auto\n" : "");
    }
    NCONF_free(file);
    return result;
}

const char *og_default_openssl_cnf(void)
{
    return og_resolve(OPENSSL_info(OPENSSL_INFO_CONFIG_DIR), "openssl.cnf");
}

const char *og_own_module(const char *name, const char *hosts_folder, const char *private_folder)
{
    char program[PATH_MAX] = "";

    if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
        return NULL;
    const char *folder = og_folder_of(program);
    const char *prefix = og_folder_of(folder);
    /* A package may have been unpacked into some folder. */
    const char *root = og_equal(basename(prefix), "usr") ? og_folder_of(prefix) : "/";
    const char *const places[] = {folder, og_resolve(prefix, private_folder),
                                  og_resolve(root, hosts_folder + 1)};

    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++)
        if (access(og_resolve(places[i], name), R_OK) == 0)
            return og_resolve(places[i], name);
    return NULL;
}

const char *og_own_provider(void)
{
    return og_own_module("gpu.so", OG_MODULE_DIR, OG_PRIVATE_MODULE_DIR);
}
