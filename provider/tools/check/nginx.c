#include <stdlib.h>
#include <string.h>

#include "base/cores.h"
#include "tools/check/findings.h"
#include "tools/check/nginx_dump.h"
#include "tools/check/scratch.h"
#include "tools/check/server.h"

#define NGINX "nginx"

enum {
    FIRST_WITH_APPLICATION_NAME = 1025002,
    /* Blocking workers for each core. */
    FEWEST_WORKERS = 2,
    ADVISED_WORKERS = 8,
    MOST_WORKERS = 64,
    /* nginx has room for 1,024 processes, and a reload doubles the workers. */
    MOST_RELOADABLE_WORKERS = 512,
};

/* What the TLS servers of all contexts add up to. Directives are the last of their kind. */
struct survey {
    struct og_certificates certificates;
    const struct og_directive *async_server, *blocking_server;
    const struct og_directive *reuseport, *quic, *curves, *variable_key, *engine_key;
};

static unsigned long version_number(const char *about)
{
    const char *digits = strstr(about, "nginx version: ");
    unsigned long number = 0;

    digits = digits != NULL ? strchr(digits, '/') : NULL;
    for (int i = 0; i < 3 && digits != NULL && *digits != '\0'; i++)
        number = 1000 * number + strtoul(digits + 1, (char **)&digits, 10);
    return number;
}

static const char *build_option(const char *about, const char *name, const char *otherwise)
{
    const char *option = strstr(about, og_format(" --%s=", name));
    const char *value = option != NULL ? strchr(option, '=') + 1 : NULL;

    return value != NULL ? og_format("%.*s", (int)strcspn(value, " \n"), value) : otherwise;
}

/* The server, or else the context around it, whichever has the directive. */
static const struct og_directive *holder(const struct og_directive *server, const char *name)
{
    return og_child(server, name) != NULL ? server : server->parent;
}

static const struct og_directive *inherited(const struct og_directive *server, const char *name)
{
    return og_child(holder(server, name), name);
}

static bool is_on(const struct og_directive *server, const char *name)
{
    return strcasecmp(og_word(inherited(server, name), 1), "on") == 0;
}

static void survey_keys(struct survey *survey, const struct og_directive *server,
                        const char *folder)
{
    const struct og_directive *certificates = holder(server, "ssl_certificate");
    const struct og_directive *keys = holder(server, "ssl_certificate_key");
    const struct og_directive *cache = inherited(server, "ssl_certificate_cache");
    bool caches = cache != NULL && !og_equal(og_word(cache, 1), "off");

    OG_EACH_CHILD(line, certificates) {
        if (!og_is(line, "ssl_certificate"))
            continue;
        og_count_certificates(&survey->certificates, og_resolve(folder, og_word(line, 1)));
        if (strchr(og_word(line, 1), '$') != NULL && !caches)
            survey->variable_key = line;
    }
    OG_EACH_CHILD(line, keys) {
        if (og_is(line, "ssl_certificate_key") && strchr(og_word(line, 1), '$') != NULL && !caches)
            survey->variable_key = line;
        if (og_is(line, "ssl_certificate_key") && og_starts_with(og_word(line, 1), "engine:"))
            survey->engine_key = line;
    }
}

/* A server without `ssl` on its own listen line serves TLS if another has it for that port. */
static bool serves_tls(const struct og_directive *server)
{
    if (og_child(server, "ssl_certificate") != NULL || is_on(server, "ssl"))
        return true;
    OG_EACH_CHILD(line, server) {
        if (og_is(line, "listen") &&
            (og_argument_index(line, "ssl") || og_argument_index(line, "quic")))
            return true;
    }
    return false;
}

static void survey_server(struct survey *survey, const struct og_directive *server,
                          const char *folder)
{
    bool is_async = is_on(server, "ssl_gpu_async");

    *(is_async ? &survey->async_server : &survey->blocking_server) = server;
    if (inherited(server, "ssl_ecdh_curve") != NULL)
        survey->curves = inherited(server, "ssl_ecdh_curve");
    OG_EACH_CHILD(line, server) {
        if (og_is(line, "listen") && og_argument_index(line, "reuseport"))
            survey->reuseport = line;
        if (og_is(line, "listen") && og_argument_index(line, "quic") && is_async)
            survey->quic = line;
    }
    survey_keys(survey, server, folder);
}

static bool loads_module(const struct og_directive *root)
{
    OG_EACH_CHILD(line, root) {
        if (og_is(line, "load_module") && strstr(og_word(line, 1), "ngx_ssl_gpu_module") != NULL)
            return true;
    }
    return false;
}

static void check_blocking_workers(const struct og_directive *root, const struct survey *survey)
{
    const struct og_directive *setting = og_child(root, "worker_processes");
    long cores = og_core_count();
    long workers = og_equal(og_word(setting, 1), "auto") ? cores
                   : setting != NULL                     ? strtol(og_word(setting, 1), NULL, 10)
                                                         : 1;
    long advised = cores * ADVISED_WORKERS < MOST_RELOADABLE_WORKERS ? cores * ADVISED_WORKERS
                                                                     : MOST_RELOADABLE_WORKERS;
    const char *count = og_format("%ld for %ld cores", workers, cores);
    const char *fix =
        og_format("set \"worker_processes %ld;\" and add \"reuseport\" to the listen "
                  "lines, or load ngx_ssl_gpu_module.so and set \"ssl_gpu_async on;\"",
                  advised);

    if (loads_module(root))
        og_warn(NGINX,
                og_at(survey->blocking_server,
                      "ngx_ssl_gpu_module.so is loaded, but this server's handshakes block"),
                "set \"ssl_gpu_async on;\" in its http or stream block");
    else if (workers < cores * FEWEST_WORKERS && workers < advised)
        og_warn(NGINX,
                og_at(setting, og_format("too few workers (%s): each waits for its signature, so "
                                         "the device saves little",
                                         count)),
                fix);
    else if (workers > cores * MOST_WORKERS || workers > MOST_RELOADABLE_WORKERS)
        og_warn(NGINX,
                og_at(setting, og_format("too many workers (%s): they slow one another, and a "
                                         "reload needs twice as many of nginx's 1,024 processes",
                                         count)),
                fix);
    else if (survey->reuseport == NULL)
        og_warn(NGINX, "the workers share one socket, so few of them get handshakes",
                "add \"reuseport\" to the listen lines");
}

static void report_survey(const struct og_directive *root, const struct survey *survey)
{
    if (survey->blocking_server != NULL)
        check_blocking_workers(root, survey);
    if (survey->quic != NULL)
        og_warn(NGINX, og_at(survey->quic, "QUIC handshakes block the worker"),
                "run about eight workers for each core if most clients use QUIC");
    if (survey->variable_key != NULL)
        og_warn(NGINX,
                og_at(survey->variable_key, "with a variable in the path, the key is loaded anew "
                                            "for each handshake and stays on the CPU"),
                "give each server a fixed path, or set ssl_certificate_cache (nginx 1.27.4)");
    if (survey->engine_key != NULL)
        og_warn(NGINX, og_at(survey->engine_key, "a key in an engine bypasses the provider"),
                "use a PEM file, if the key may leave the engine");
}

/* A binary upgrade starts the new master with only the variables that `env` lists. */
static void check_variable(const struct og_directive *root, const char *name, const char *value)
{
    const struct og_directive *listed = NULL;

    OG_EACH_CHILD(line, root) {
        if (og_is(line, "env") && (og_equal(og_word(line, 1), name) ||
                                   og_starts_with(og_word(line, 1), og_format("%s=", name))))
            listed = listed != NULL ? listed : line;
    }
    const char *assigned = strchr(og_word(listed, 1), '=');
    bool is_set = value != NULL && value[0] != '\0';
    if (is_set && listed == NULL)
        og_fail(
            NGINX,
            og_format("%s is not kept, so a binary upgrade (USR2) would silently lose it", name),
            og_format("add \"env %s;\" at the top of %s", name, root->file));
    else if (assigned != NULL &&
             !(is_set && (og_equal(assigned + 1, value) || og_same_file(assigned + 1, value))))
        og_fail(
            NGINX,
            og_at(listed, og_format("\"env %s\" does nothing when nginx starts, because OpenSSL "
                                    "has been set up by then",
                                    og_word(listed, 1))),
            og_format("put %s in the environment that starts nginx, and in that of this "
                      "check, and write \"env %s;\"",
                      og_word(listed, 1), name));
}

static void check_environment(const struct og_program *program, const struct og_directive *root)
{
    static const char *const names[] = {"OPENSSL_MODULES", "OSSL_GPU_SOCKET", "OSSL_GPU_OFFLOAD",
                                        "OSSL_GPU_SERVICE_USER", "OSSL_GPU_SYSTEM_CONF"};

    check_variable(root, "OPENSSL_CONF",
                   og_needs_openssl_conf(program) ? program->openssl_cnf : NULL);
    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
        check_variable(root, names[i], getenv(names[i]));
}

static void describe(struct og_program *program, const struct og_directive *root, const char *about,
                     const char *prefix)
{
    const struct og_directive *user = og_child(root, "user");
    const char *pid_file = og_setting(root, "pid");

    if (program->user == NULL && user != NULL) {
        program->user = og_word(user, 1);
        program->group = og_word(user, user->count > 2 ? 2 : 1);
    } else if (program->user == NULL) {
        program->user = build_option(about, "user", "nobody");
        program->group = build_option(about, "group", NULL);
    }
    if (pid_file == NULL)
        pid_file = build_option(about, "pid-path", "logs/nginx.pid");
    if (prefix == NULL)
        prefix = build_option(about, "prefix", "/usr/local/nginx");
    og_server_find_process(program, og_resolve(prefix, pid_file));
}

static const struct og_directive *read_through_nginx(const struct og_program *program,
                                                     const char *path, const char *prefix)
{
    const char *const arguments[] = {program->executable,          "-T",   "-c", path,
                                     prefix != NULL ? "-p" : NULL, prefix, NULL};
    struct og_outcome run = og_server_test(program, arguments);
    const struct og_directive *root =
        run.status == 0 ? og_nginx_read_dump(run.output, run.output_length) : NULL;
    if (root == NULL)
        og_server_rejects(program, run.errors);
    return root;
}

void og_check_nginx(struct og_program *program, const char *path, const char *prefix)
{
    struct survey survey = {0};

    program->name = NGINX;
    const char *about = og_server_identify(program, "-V");
    if (about == NULL || !og_server_can_read(program, path))
        return;
    if (version_number(about) >= FIRST_WITH_APPLICATION_NAME && program->application == NULL)
        program->application = NGINX;
    /* nginx would look for a relative path under its prefix. */
    const struct og_directive *root = read_through_nginx(program, og_resolve(NULL, path), prefix);
    if (root == NULL)
        return;

    OG_EACH_CHILD(context, root) {
        OG_EACH_CHILD(server, context) {
            if (og_is(server, "server") && serves_tls(server))
                survey_server(&survey, server, og_folder_of(root->file));
        }
    }
    program->is_async = survey.async_server != NULL;
    describe(program, root, about, prefix);
    og_pass(NGINX, og_format("%s is valid; handshakes %s", root->file,
                             program->is_async ? "pause for the device" : "block their worker"));
    og_check_certificates(program, &survey.certificates);
    og_check_curves(program, survey.curves);
    check_environment(program, root);
    report_survey(root, &survey);
}
