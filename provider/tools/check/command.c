/* ossl-gpu check: is offload really on, and if not, what must change? */
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/crypto.h>

#include "tools/check/files.h"
#include "tools/check/findings.h"
#include "tools/check/openssl_cnf.h"
#include "tools/check/process.h"
#include "tools/check/running.h"
#include "tools/check/scratch.h"
#include "tools/check/server.h"
#include "tools/commands.h"
#include "tools/status/text.h"

static const char usage[] =
    "Usage: ossl-gpu check [OPTION]... [FILE]...\n"
    "Checks the configuration, driver, device and service, and signs on the device as the\n"
    "program would. Names each problem with its fix, and exits with 1 if any is a failure.\n"
    "A FILE is known by its name: *.cnf, nginx*.conf or *.cfg.\n"
    "\n"
    "  --openssl-cnf FILE  default: $OPENSSL_CONF, else the system's\n"
    "  --nginx FILE        an nginx.conf, read through nginx -T\n"
    "  --haproxy PATH      a haproxy.cfg, or a folder of them; may be repeated\n"
    "  --program PATH      the server's executable, if it is not in PATH\n"
    "  --prefix FOLDER     what nginx is given with -p\n"
    "  --pid N             judge this process, with its environment, user and namespaces;\n"
    "                      default: the one in the server's pid file\n"
    "  --user U            without a process, sign as this user; default: the workers'\n"
    "  --app NAME          the name under which the program reads openssl.cnf\n"
    "  --json              the findings, for programs\n"
    "  --strict            exit with 1 after a warning too\n";

static const struct option known_options[] = {
    {"openssl-cnf", required_argument, NULL, 'o'},
    {"nginx", required_argument, NULL, 'n'},
    {"haproxy", required_argument, NULL, 'H'},
    {"program", required_argument, NULL, 'x'},
    {"prefix", required_argument, NULL, 'p'},
    {"pid", required_argument, NULL, 'P'},
    {"user", required_argument, NULL, 'u'},
    {"app", required_argument, NULL, 'a'},
    {"json", no_argument, NULL, 'j'},
    {"strict", no_argument, NULL, 's'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

struct check_request {
    struct og_program program;
    const char *openssl_cnf, *nginx, *prefix;
    const char **haproxy; /* ends in NULL */
    size_t haproxy_count;
    bool is_strict, json;
};

/* The option that a file's name implies, or 0. */
static int option_for(const char *path)
{
    const char *extension = strrchr(basename(path), '.');

    if (og_equal(extension, ".cnf") || strstr(basename(path), "openssl") != NULL)
        return 'o';
    if (og_equal(extension, ".cfg") || strstr(basename(path), "haproxy") != NULL)
        return 'H';
    return strstr(path, "nginx") != NULL ? 'n' : 0;
}

static const char *set_once(const char **setting, const char *value)
{
    if (*setting != NULL)
        return og_format("\"%s\" and \"%s\" cannot be checked in one run", *setting, value);
    *setting = value;
    return value[0] == '\0' ? "an option's value is empty" : NULL;
}

/* Returns NULL, or what is wrong. */
static const char *set_option(struct check_request *request, int letter, const char *value)
{
    char *end = NULL;
    long pid = 0;

    switch (letter) {
    case 'o':
        return set_once(&request->openssl_cnf, value);
    case 'n':
        return set_once(&request->nginx, value);
    case 'H':
        return set_once(&request->haproxy[request->haproxy_count++], value);
    case 'x':
        return set_once(&request->program.executable, value);
    case 'p':
        return set_once(&request->prefix, value);
    case 'u':
        return set_once(&request->program.user, value);
    case 'a':
        return set_once(&request->program.application, value);
    case 'P':
        pid = strtol(value, &end, 10);
        request->program.pid = (pid_t)pid;
        return *end == '\0' && pid > 0 && pid <= INT_MAX ? NULL : "--pid takes a process id";
    case 'j':
        request->json = true;
        return NULL;
    case 's':
        request->is_strict = true;
        return NULL;
    case 0:
        return og_format("put --openssl-cnf, --nginx or --haproxy before \"%s\"", value);
    default:
        return "see --help for the options";
    }
}

static int run(struct check_request *request)
{
    struct og_program *program = &request->program;
    const bool pid_was_given = program->pid != 0;

    /* Only a trial's process may load what openssl.cnf names. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    signal(SIGCHLD, SIG_DFL);
    og_settings_init(&program->settings);
    og_choose_openssl_cnf(program, request->openssl_cnf, NULL);
    if (request->json)
        og_findings_use_json();
    if (request->nginx != NULL)
        og_check_nginx(program, request->nginx, request->prefix);
    if (request->haproxy_count > 0)
        og_check_haproxy(program, request->haproxy);
    if (program->pid != 0 && !pid_was_given &&
        og_read_process_file(program->pid, "maps", NULL) == NULL) {
        og_warn("process", og_format("cannot look into the running process %d", (int)program->pid),
                "run the check as root");
        program->pid = 0;
    }
    if (program->pid != 0)
        og_check_running(program, request->openssl_cnf != NULL);
    else
        og_check_files(program);
    return og_conclude(request->is_strict);
}

int og_check_command(int count, char **arguments)
{
    struct check_request request = {.haproxy = og_scratch(count * sizeof(*request.haproxy))};
    const char *problem = NULL;
    int letter;

    while (problem == NULL &&
           (letter = getopt_long(count, arguments, "", known_options, NULL)) != -1) {
        if (letter == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        problem = set_option(&request, letter, optarg);
    }
    for (int i = optind; i < count && problem == NULL; i++)
        problem = set_option(&request, option_for(arguments[i]), arguments[i]);
    if (problem == NULL && request.nginx != NULL && request.haproxy_count > 0)
        problem = "check nginx and HAProxy in separate runs";
    return problem == NULL ? run(&request) : og_complain(problem, OG_EXIT_USAGE);
}
