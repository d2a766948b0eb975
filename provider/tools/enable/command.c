/* ossl-gpu enable and disable: every step for one systemd service, and their removal. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include <openssl/crypto.h>

#include "tools/check/scratch.h"
#include "tools/commands.h"
#include "tools/enable/changes.h"
#include "tools/enable/systemd.h"
#include "tools/status/text.h"

static const char usage[] =
    "Usage: ossl-gpu enable [OPTION]... UNIT\n"
    "       ossl-gpu disable [OPTION]... UNIT\n"
    "Turns the provider on for a systemd service, or removes what that wrote. Restarts the\n"
    "service if it is running, and undoes the changes if that fails.\n"
    "\n"
    "  --dry-run   show the changes, and make none\n"
    "  --root DIR  change the files of the system under DIR, and run nothing\n";

static const struct option known_options[] = {
    {"dry-run", no_argument, NULL, 'n'},
    {"root", required_argument, NULL, 'r'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

struct request {
    bool enables, is_dry_run, has_root;
    struct og_plan plan;
};

/* This and the next return NULL, or what is wrong. The lock lasts until the process ends. */
static const char *take_system(const struct request *request)
{
    struct og_unit socket;

    if (!request->has_root && geteuid() != 0)
        return "only root can change a unit: use sudo, or --dry-run";
    if (!request->has_root && access("/run/systemd/system", F_OK) != 0)
        return "systemd is not running: use ossl-gpu run, or --root / to write the files alone";
    if (!request->has_root && request->enables && og_unit_find("ossl-gpud", &socket) &&
        socket.text == NULL)
        return "ossl-gpud.service is not installed, or is masked";
    int root = open(og_tree_outside("/"), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || flock(root, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? "another ossl-gpu is changing this system" : strerror(errno);
    return NULL;
}

static const char *make_plan(struct request *request)
{
    struct og_plan *plan = &request->plan;

    if (og_equal(plan->unit.stem, "ossl-gpud"))
        return "that is the service itself: name the server that should use it";
    if (plan->unit.text == NULL)
        return request->enables ? "there is no such unit, or it is masked" : NULL;
    if (request->enables) {
        og_plan_make(plan);
        return plan->problem;
    }
    struct og_plan server = {.unit = plan->unit};
    og_plan_server(&server);
    plan->validation = server.validation;
    return NULL;
}

/* A run that only completes an earlier one has no changes of its own, so it removes that one's. */
static const char *undo(const struct request *request, const struct og_changes *changes)
{
    if (changes->paths.count + changes->new_folders.count > 0)
        return og_changes_undo(changes);
    const struct og_changes removal = og_changes_for(&(struct og_plan){.unit = request->plan.unit});
    const char *problem = og_changes_apply(&removal);
    og_changes_finish(&removal);
    return problem;
}

/* Leaves the files and the units either all changed or as they were. */
static int carry_out(const struct request *request, const struct og_changes *changes,
                     const struct og_list *running)
{
    const char *problem = og_changes_apply(changes);
    bool has_reloaded = false;

    if (problem == NULL && !request->has_root)
        problem = og_validate_server(&request->plan);
    if (problem == NULL && !request->has_root) {
        has_reloaded = true;
        problem = og_reload_units(changes->affects_service);
        problem = problem != NULL ? problem : og_restart_units(running);
    }
    if (problem == NULL) {
        og_changes_finish(changes);
        return EXIT_SUCCESS;
    }
    og_complain(problem, EXIT_FAILURE);
    if (!has_reloaded && changes->paths.count == 0)
        return EXIT_FAILURE;
    problem = undo(request, changes);
    if (problem == NULL && has_reloaded)
        problem = og_reload_units(changes->affects_service);
    if (problem == NULL && has_reloaded)
        problem = og_restart_units(running);
    return og_complain(problem == NULL ? "the changes have been undone"
                                       : og_format("while undoing the changes: %s", problem),
                       EXIT_FAILURE);
}

/* A signal to stop takes effect afterwards. */
static int carry_out_whole(const struct request *request, const struct og_changes *changes,
                           const struct og_list *running)
{
    sigset_t held, before;

    sigemptyset(&held);
    sigaddset(&held, SIGINT);
    sigaddset(&held, SIGQUIT);
    sigaddset(&held, SIGTERM);
    sigprocmask(SIG_BLOCK, &held, &before);
    const int status = carry_out(request, changes, running);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

static int check(const struct og_plan *plan, const struct og_list *running)
{
    int status = EXIT_SUCCESS;

    if (running->count == 0)
        printf("%s is not running. Start it, and enable it again for a check.\n", plan->unit.name);
    for (size_t i = 0; i < running->count; i++)
        if (og_check_unit(plan, running->each[i]) != EXIT_SUCCESS)
            status = og_complain(og_format("%s does not offload yet. Its files stay until "
                                           "ossl-gpu disable removes them.",
                                           running->each[i]),
                                 EXIT_FAILURE);
    return status;
}

static int change(struct request *request)
{
    const struct og_plan *plan = &request->plan;
    const bool is_live = !request->has_root && !request->is_dry_run;
    const char *problem = request->is_dry_run ? NULL : take_system(request);

    if (problem != NULL)
        return og_complain(problem, EXIT_FAILURE);
    problem = make_plan(request);
    struct og_changes changes = og_changes_for(plan);
    problem = problem != NULL ? problem : changes.problem;
    if (problem != NULL)
        return og_complain(og_format("%s: %s", plan->unit.name, problem), EXIT_FAILURE);

    const struct og_list running = is_live ? og_running_units(&plan->unit) : (struct og_list){0};
    const bool has_changes = changes.paths.count + changes.new_folders.count > 0;
    const struct og_list restarting = has_changes ? running : og_outdated_units(plan, &running);
    changes.affects_service |= is_live && og_service_is_outdated(plan);
    og_changes_show(&changes, request->is_dry_run);
    if (!has_changes && restarting.count == 0 && !changes.affects_service &&
        !(is_live && og_needs_reload(plan)))
        printf("%s is %s enabled.\n", plan->unit.name, request->enables ? "already" : "not");
    else if (request->is_dry_run)
        puts("This was a dry run: nothing has changed.");
    else if (carry_out_whole(request, &changes, &restarting) != EXIT_SUCCESS)
        return EXIT_FAILURE;
    return is_live && request->enables ? check(plan, &running) : EXIT_SUCCESS;
}

static int run(bool enables, int count, char **arguments)
{
    static char root[PATH_MAX];
    struct request request = {.enables = enables};

    for (int letter; (letter = getopt_long(count, arguments, "", known_options, NULL)) != -1;) {
        if (letter == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (letter == '?')
            return og_complain("see --help for the options", OG_EXIT_USAGE);
        if (letter == 'r' && realpath(optarg, root) == NULL)
            return og_complain(og_format("--root \"%s\": %s", optarg, strerror(errno)),
                               OG_EXIT_USAGE);
        request.has_root |= letter == 'r';
        request.is_dry_run |= letter == 'n';
    }
    if (optind != count - 1)
        return og_complain("name one unit, such as nginx", OG_EXIT_USAGE);
    og_tree_choose(root);
    if (!og_unit_find(og_serving_unit(arguments[optind]), &request.plan.unit))
        return og_complain(og_format("\"%s\" is not a service's name", arguments[optind]),
                           OG_EXIT_USAGE);

    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    signal(SIGCHLD, SIG_DFL);
    /* Restarting a proxy may cut off the very terminal that asked for it. */
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    /* The lines stay in order with those on standard error, and with the check's. */
    setlinebuf(stdout);
    int status = change(&request);
    for (size_t i = 0; i < request.plan.notes.count; i++)
        printf("\n%s\n", request.plan.notes.each[i]);
    return status;
}

int og_enable_command(int count, char **arguments)
{
    return run(true, count, arguments);
}

int og_disable_command(int count, char **arguments)
{
    return run(false, count, arguments);
}
