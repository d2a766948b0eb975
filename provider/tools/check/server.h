/* What the checks of nginx and HAProxy share. */
#ifndef OG_TOOLS_CHECK_SERVER_H
#define OG_TOOLS_CHECK_SERVER_H

#include "tools/check/program.h"
#include "tools/check/subprocess.h"

struct og_certificates {
    unsigned rsa, other, unread;
};

/* Sets the executable, and returns what it prints for `option`; or fails and returns NULL. */
const char *og_server_identify(struct og_program *program, const char *option);

/* Whether the file can be a configuration. Fails if not. */
bool og_server_can_read(const struct og_program *program, const char *path);

/* The first has the server test its configuration. The second fails with its objections. */
struct og_outcome og_server_test(const struct og_program *program, const char *const *arguments);
void og_server_rejects(const struct og_program *program, const char *errors);

/* `path` is a PEM file, or a folder of them. */
void og_count_certificates(struct og_certificates *certificates, const char *path);
void og_check_certificates(const struct og_program *program,
                           const struct og_certificates *certificates);

/* `curves` is the directive that lists them, or NULL. */
void og_check_curves(const struct og_program *program, const struct og_directive *curves);

/* Takes the process that the file names, unless one was given or it is another program by now. */
void og_server_find_process(struct og_program *program, const char *pid_file);

/* Whether openssl.cnf is other than the one that OpenSSL reads without OPENSSL_CONF. */
bool og_needs_openssl_conf(const struct og_program *program);

#endif
