/* What a unit needs in order to offload. Making a plan changes nothing. */
#ifndef OG_TOOLS_ENABLE_PLAN_H
#define OG_TOOLS_ENABLE_PLAN_H

#include "tools/enable/unit.h"

#define OG_OWN_FOLDER "/etc/ossl-gpu"
#define OG_MARK "# Written by ossl-gpu enable, which overwrites it. ossl-gpu disable removes it.\n"

struct og_plan {
    struct og_unit unit;
    const char *problem; /* why the plan must not be carried out, or NULL */

    /* What is particular to the server. */
    const char *user;       /* to whom it changes by itself, or NULL */
    struct og_list groups;  /* likewise; the service must admit these */
    struct og_list chroots; /* which it enters by itself */
    bool clears_environment;
    bool starts_workers_on_demand;
    struct og_list validation; /* a command that tests its configuration */
    struct og_list notes;      /* what only the operator can do */

    const char *openssl_cnf;
    struct og_list paths, texts; /* of the files */
    struct og_list folders;      /* mount points */
};

/* The paths of the files that are named after a unit. */
const char *og_own_file(const char *unit, const char *suffix);
const char *og_drop_in_of(const char *unit);
/* Whether a plan could have this among the files for nginx itself. */
bool og_is_nginx_file(const char *unit, const char *path);
bool og_is_group_name(const char *text);

void og_plan_make(struct og_plan *plan);
/* The file gets OG_MARK in front. */
void og_plan_file(struct og_plan *plan, const char *path, const char *text);

/* The unit whose processes serve, where `given` only stands for it. Otherwise `given`. */
const char *og_serving_unit(const char *given);
void og_plan_server(struct og_plan *plan);
void og_plan_nginx(struct og_plan *plan);
void og_plan_haproxy(struct og_plan *plan);

/* With a NULL `group`, the user's own is admitted. `user` may be NULL too. */
void og_plan_account(struct og_plan *plan, const char *user, const char *group);

#endif
