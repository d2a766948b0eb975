#include <stdlib.h>
#include <string.h>

#include "tools/check/findings.h"
#include "tools/check/host_policy.h"
#include "tools/check/scratch.h"
#include "tools/check/server.h"

#define NGINX "nginx"
#define FIRST_WITH_APPLICATION_NAME "/1.25.2"

static const char *build_option(const char *about, const char *name, const char *otherwise)
{
    const char *option = strstr(about, og_format(" --%s=", name));
    const char *value = option != NULL ? strchr(option, '=') + 1 : NULL;

    return value != NULL ? og_format("%.*s", (int)strcspn(value, " \n"), value) : otherwise;
}

/* The dump has the main file first, and then each included one whole, without its context. */
static const struct og_statement *find_outermost(const struct og_statement *all, const char *name)
{
    OG_EACH_STATEMENT(line, all) {
        if (line->depth == 0 && og_is(line, name))
            return line;
    }
    return NULL;
}

static void describe(struct og_program *program, const char *about, const char *prefix)
{
    const struct og_statement *user = find_outermost(program->server_file, "user");
    const struct og_statement *pid = find_outermost(program->server_file, "pid");
    const char *version = strchr(strcasestr(about, "nginx version"), '/');

    if (program->application == NULL && version != NULL &&
        strverscmp(version, FIRST_WITH_APPLICATION_NAME) >= 0)
        program->application = NGINX;
    if (program->user == NULL && user != NULL) {
        program->user = og_word(user, 1);
        program->group = og_word(user, user->count > 2 ? 2 : 1);
    } else if (program->user == NULL) {
        program->user = build_option(about, "user", "nobody");
        program->group = build_option(about, "group", NULL);
    }
    og_server_find_process(
        program,
        og_resolve(prefix != NULL ? prefix : build_option(about, "prefix", "/usr/local/nginx"),
                   pid != NULL ? og_word(pid, 1)
                               : build_option(about, "pid-path", "logs/nginx.pid")));
}

void og_check_nginx(struct og_program *program, const char *path, const char *prefix)
{
    bool may_have_rsa = false, loads_module = false;

    program->name = NGINX;
    /* nginx would look for a relative path under its prefix. */
    path = og_resolve(NULL, path);
    const char *about = og_server_identify(program, "-V");
    const char *const arguments[] = {program->executable,          "-T",   "-c", path,
                                     prefix != NULL ? "-p" : NULL, prefix, NULL};
    const char *dump = about != NULL ? og_server_test(program, arguments) : NULL;
    if (dump == NULL)
        return;

    program->server_file = og_split_statements(dump, ";{}");
    OG_EACH_STATEMENT(line, program->server_file) {
        const char *value = og_word(line, 1);
        loads_module |= og_is(line, "load_module") && strstr(value, "ngx_ssl_gpu_module") != NULL;
        program->is_async |= og_is(line, "ssl_gpu_async") && strcasecmp(value, "on") == 0;
        if (!may_have_rsa && og_is(line, "ssl_certificate"))
            may_have_rsa = og_may_be_rsa_certificate(og_resolve(og_folder_of(path), value));
    }
    describe(program, about, prefix);
    og_report_server(program, path, may_have_rsa);
    if (loads_module && !program->is_async)
        og_warn(NGINX, "ngx_ssl_gpu_module.so is loaded, but not switched on",
                "set \"ssl_gpu_async on;\" in the http or stream block");
}

/* A binary upgrade starts the new master with only the variables that `env` lists. */
static void require_kept(const struct og_program *program, const char *name)
{
    OG_EACH_STATEMENT(line, program->server_file) {
        if (og_is(line, "env") && (og_equal(og_word(line, 1), name) ||
                                   og_starts_with(og_word(line, 1), og_format("%s=", name))))
            return;
    }
    og_fail(NGINX,
            og_format("%s is not kept, so a binary upgrade (USR2) would silently lose it", name),
            og_format("add \"env %s;\" at the top of nginx.conf", name));
}

void og_check_nginx_variables(const struct og_program *program)
{
    static const char *const names[] = {"OPENSSL_MODULES", "OSSL_GPU_SOCKET", "OSSL_GPU_OFFLOAD",
                                        "OSSL_GPU_SERVICE_USER", "OSSL_GPU_SYSTEM_CONF"};

    if (!og_equal(program->name, NGINX) || program->server_file == NULL)
        return;
    if (!program->openssl_cnf_is_implied && !og_same_file(program->openssl_cnf, og_system_file()))
        require_kept(program, "OPENSSL_CONF");
    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++) {
        const char *value = getenv(names[i]);
        if (value != NULL && value[0] != '\0')
            require_kept(program, names[i]);
    }
}
