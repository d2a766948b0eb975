/* The program that is being checked, as the options, its files and its process describe it. */
#ifndef OG_TOOLS_CHECK_PROGRAM_H
#define OG_TOOLS_CHECK_PROGRAM_H

#include <sys/types.h>

#include "client/settings.h"
#include "tools/check/statements.h"

#define OG_SERVICE_GROUP "ossl-gpu"

/* A setting, as the variable that would make it. */
struct og_assignment {
    const char *variable, *value;
    const struct og_assignment *earlier;
};

/* Texts are NULL where they do not apply. */
struct og_program {
    const char *name;       /* of the server */
    const char *executable; /* the server's */
    const struct og_statement *server_file;
    pid_t pid;      /* of a running process, or 0 */
    bool is_loaded; /* that process has the provider, wherever it is from */

    const char *openssl_cnf;
    bool openssl_cnf_is_implied; /* nobody named one, so it need not mention the provider */
    const char *application;     /* the name under which it reads openssl.cnf */
    const char *module;          /* the file that openssl.cnf leads to */
    bool loads_by_name;          /* whatever openssl.cnf says */
    const struct og_statement *haproxy_global; /* may load providers after openssl.cnf */

    const char *user, *group; /* that it changes to */
    bool drops_other_groups;
    const char *chroot;
    bool is_async;

    struct og_settings settings;
    const struct og_assignment *assignments; /* that led to them, the last first */
};

#endif
