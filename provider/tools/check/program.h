/* The program whose set-up is being checked, as the options and its configuration describe it. */
#ifndef OG_TOOLS_CHECK_PROGRAM_H
#define OG_TOOLS_CHECK_PROGRAM_H

#include <sys/types.h>

#include "client/settings.h"
#include "tools/check/directive.h"

#define OG_SERVICE_GROUP "ossl-gpu"

/* Texts are NULL where they do not apply. */
struct og_program {
    const char *name;       /* of the server */
    const char *executable; /* the server's */
    pid_t pid;              /* of its running master process, or 0 */

    const char *openssl_cnf;
    bool openssl_cnf_is_implied; /* nobody named one, so it need not mention the provider */
    const char *application;     /* the name under which it reads openssl.cnf */
    const char *module;          /* the file that openssl.cnf leads to */
    const struct og_directive *haproxy_global; /* may load providers after openssl.cnf */

    const char *user, *group; /* that it changes to */
    bool drops_other_groups;
    const char *chroot;
    bool is_async;

    struct og_settings settings;
};

/* Each reports its findings, and completes the description. `prefix` may be NULL. */
void og_check_nginx(struct og_program *program, const char *path, const char *prefix);
void og_check_haproxy(struct og_program *program, const char *const *paths);

#endif
