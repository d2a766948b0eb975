/* What nginx's and HAProxy's own files say about offload. */
#ifndef OG_TOOLS_CHECK_SERVER_H
#define OG_TOOLS_CHECK_SERVER_H

#include "tools/check/program.h"

/* Both report their findings, and complete the description. `prefix` may be NULL. */
void og_check_nginx(struct og_program *program, const char *path, const char *prefix);
/* `paths` ends in NULL. */
void og_check_haproxy(struct og_program *program, const char *const *paths);

/* Whether the variables in this process's environment would outlast nginx's binary upgrade. */
void og_check_nginx_variables(const struct og_program *program);

/* The rest is shared by those. */

/* Sets the executable, and returns what it prints for `option`; or fails and returns NULL. */
const char *og_server_identify(struct og_program *program, const char *option);

/* Has the server test its configuration. Returns its output; or fails and returns NULL. */
const char *og_server_test(const struct og_program *program, const char *const *arguments);

/* False only if the file can be read, and has a certificate of another kind. */
bool og_may_be_rsa_certificate(const char *path);
void og_report_server(const struct og_program *program, const char *path, bool may_have_rsa);

/* Takes the process that the file names, unless one was given or it is another program by now. */
void og_server_find_process(struct og_program *program, const char *pid_file);

#endif
