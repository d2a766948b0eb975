/* One signature, made in a child process that is set up as the program would be. */
#ifndef OG_TOOLS_CHECK_TRIAL_H
#define OG_TOOLS_CHECK_TRIAL_H

#include "tools/check/observation.h"
#include "tools/check/program.h"

enum {
    OG_TRIAL_TEXT_BYTES = 512,
};

struct og_trial_plan {
    const char *module;        /* loaded in place of the program's configuration, unless NULL */
    const char *module_folder; /* for OPENSSL_MODULES, unless NULL */
    bool offloads;
    bool may_start_service;
    bool becomes_worker; /* takes the user, group and chroot that the server's files name */
    /* Or it takes this one's place, with `module`, and asks the service about the `family`. */
    const struct og_running_process *process, *family;
    const char *runtime_folder; /* its XDG_RUNTIME_DIR */
};

/* In the order in which a trial gets past them. */
enum og_trial_outcome {
    OG_TRIAL_BROKE, /* it crashed, hung or could not start */
    OG_TRIAL_CONFIGURATION_REFUSED,
    OG_TRIAL_NOT_LOADED,
    OG_TRIAL_FIPS,
    OG_TRIAL_INACTIVE,
    OG_TRIAL_NO_SUCH_IDENTITY, /* the user, group, chroot or namespace */
    OG_TRIAL_CANNOT_SIGN,
    OG_TRIAL_BYPASSED,
    OG_TRIAL_ON_CPU,
    OG_TRIAL_WRONG_SIGNATURE,
    OG_TRIAL_ON_DEVICE,
};

struct og_trial {
    enum og_trial_outcome outcome;
    enum og_cpu_reason reason; /* with OG_TRIAL_ON_CPU */
    char detail[OG_TRIAL_TEXT_BYTES];
    struct og_observation observation; /* in a process's place, from OG_TRIAL_BYPASSED on */
};

struct og_trial og_run_trial(const struct og_program *program, const struct og_trial_plan *plan);

#endif
