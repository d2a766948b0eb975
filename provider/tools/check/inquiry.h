/* What is known about a process under check, and the trial in its place. */
#ifndef OG_TOOLS_CHECK_INQUIRY_H
#define OG_TOOLS_CHECK_INQUIRY_H

#include "tools/check/loaded_code.h"
#include "tools/check/observation.h"
#include "tools/check/openssl_cnf.h"

struct og_inquiry {
    struct og_program *program;
    const struct og_running_process *process, *origin, *family;
    const char *title; /* for findings */
    const char *unit;  /* or NULL */
    struct og_loaded_code code;

    enum og_cnf_verdict cnf;
    const char *chosen_cnf; /* the operator's, by option or environment */
    bool reads_chosen_cnf;
    bool has_module_folder;
    const char *runtime_folder;
    const char *module; /* ours */
    struct og_observation seen;
};

/* The advice to enable the process's unit, or `otherwise` if it is no part of one. */
const char *og_enable_or(const struct og_inquiry *inquiry, const char *otherwise);

/*
 * Signs as each kind of worker and as the process itself, and reports the first, or one that fails.
 * Reports on the service too, and fills `seen`.
 */
OG_MUST_USE bool og_try_in_place(struct og_inquiry *inquiry);

#endif
