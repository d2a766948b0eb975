#include "tools/check/server.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "tools/check/findings.h"
#include "tools/check/process.h"
#include "tools/check/scratch.h"
#include "tools/check/subprocess.h"

const char *og_server_identify(struct og_program *program, const char *option)
{
    const char *wanted = program->executable != NULL ? program->executable : program->name;

    program->executable = og_find_program(wanted);
    if (program->executable == NULL) {
        og_fail(
            program->name, og_format("%s is not installed, so its files cannot be read", wanted),
            og_format("install the package %s, or name the program with --program", program->name));
        return NULL;
    }
    struct og_outcome run =
        og_run((const char *[]){program->executable, option, NULL}, (struct og_run_options){0});
    const char *about = og_format("%s%s", run.output, run.errors);
    if (run.status != 0 || strcasestr(about, og_format("%s version", program->name)) == NULL) {
        og_fail(program->name,
                og_format("%s %s gives no version: %s", program->executable, option, run.errors),
                og_format("name a working %s with --program", program->name));
        return NULL;
    }
    if (strstr(about, og_format("OpenSSL %u.", OPENSSL_version_major())) == NULL)
        og_fail(program->name,
                og_format("%s does not use OpenSSL %u, so it cannot load the provider",
                          program->executable, OPENSSL_version_major()),
                "use a build that is linked to the system's OpenSSL");
    return about;
}

const char *og_server_test(const struct og_program *program, const char *const *arguments)
{
    const char *setting = og_format("OPENSSL_CONF=%s", program->openssl_cnf);
    struct og_outcome run = og_run(arguments, (struct og_run_options){.variable = setting});

    /* What is wrong with openssl.cnf is reported by its own check. */
    if (run.status != 0)
        run = og_run(arguments, (struct og_run_options){.variable = "OPENSSL_CONF=/dev/null"});
    if (run.status == 0)
        return run.output;
    og_fail(program->name,
            og_format("%s rejects the configuration: %s", program->name,
                      run.errors[0] != '\0' ? run.errors : run.output),
            geteuid() == 0 ? "correct what it names"
                           : "correct what it names, or run the check as root if that is access");
    return NULL;
}

bool og_may_be_rsa_certificate(const char *path)
{
    BIO *file = BIO_new_file(path, "r");
    X509 *certificate = file != NULL ? PEM_read_bio_X509(file, NULL, NULL, "") : NULL;
    const EVP_PKEY *key = certificate != NULL ? X509_get0_pubkey(certificate) : NULL;
    bool may_be = key == NULL || EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "RSA-PSS");

    X509_free(certificate);
    BIO_free(file);
    ERR_clear_error();
    return may_be;
}

void og_report_server(const struct og_program *program, const char *path, bool may_have_rsa)
{
    og_pass(program->name, og_format("%s is valid; handshakes %s for the device", path,
                                     program->is_async ? "pause" : "block while they wait"));
    if (!may_have_rsa)
        og_fail(program->name, "no listener has an RSA certificate, so there is nothing to offload",
                "none is needed if the certificates are ECDSA: those are as cheap without a GPU");
}

void og_server_find_process(struct og_program *program, const char *pid_file)
{
    const char *text = pid_file != NULL ? og_read_file(pid_file, NULL) : NULL;
    pid_t pid = text != NULL ? (pid_t)strtol(text, NULL, 10) : 0;
    const char *command = pid > 0 ? og_read_process_file(pid, "comm", NULL) : NULL;

    if (program->pid == 0 && command != NULL && og_starts_with(command, program->name))
        program->pid = pid;
}
