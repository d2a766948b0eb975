#include "tools/check/server.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "tools/check/findings.h"
#include "tools/check/host_policy.h"
#include "tools/check/process.h"
#include "tools/check/scratch.h"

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
    struct og_outcome run = og_run((const char *[]){program->executable, option, NULL}, NULL);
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

bool og_server_can_read(const struct og_program *program, const char *path)
{
    char *text = NULL;
    const char *problem = og_read_configuration(path, &text);

    if (problem != NULL)
        return og_fail(program->name, og_format("cannot read %s: %s", path, problem),
                       "correct the path or the file, or run the check as root");
    if (og_starts_with(text, "\xef\xbb\xbf"))
        return og_fail(program->name,
                       og_format("%s starts with a byte-order mark, which %s does not skip", path,
                                 program->name),
                       "save it as UTF-8 without the mark");
    return true;
}

struct og_outcome og_server_test(const struct og_program *program, const char *const *arguments)
{
    const char *setting = og_format("OPENSSL_CONF=%s", program->openssl_cnf);
    struct og_outcome run = og_run(arguments, (const char *[]){setting, NULL});

    /* What is wrong with openssl.cnf is reported by its own check. */
    return run.status == 0 ? run
                           : og_run(arguments, (const char *[]){"OPENSSL_CONF=/dev/null", NULL});
}

void og_server_rejects(const struct og_program *program, const char *errors)
{
    og_fail(program->name, og_format("%s rejects the configuration: %s", program->name, errors),
            geteuid() == 0 ? "correct what it names"
                           : "correct what it names, or run the check as root if that is access");
}

static void count_file(struct og_certificates *certificates, const char *path)
{
    BIO *file = BIO_new_file(path, "r");
    X509 *certificate = file != NULL ? PEM_read_bio_X509(file, NULL, NULL, "") : NULL;
    const EVP_PKEY *key = certificate != NULL ? X509_get0_pubkey(certificate) : NULL;

    if (key == NULL)
        certificates->unread++;
    else if (EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "RSA-PSS"))
        certificates->rsa++;
    else
        certificates->other++;
    X509_free(certificate);
    BIO_free(file);
    ERR_clear_error();
}

void og_count_certificates(struct og_certificates *certificates, const char *path)
{
    DIR *folder = opendir(path);
    struct og_certificates found = {0};

    if (folder == NULL) {
        count_file(certificates, path);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;)
        if (entry->d_name[0] != '.')
            count_file(&found, og_resolve(path, entry->d_name));
    closedir(folder);
    /* The rest are keys and OCSP responses. */
    certificates->rsa += found.rsa;
    certificates->other += found.other;
}

void og_check_certificates(const struct og_program *program,
                           const struct og_certificates *certificates)
{
    if (certificates->rsa + certificates->unread == 0)
        og_fail(program->name, "no listener has an RSA certificate, so there is nothing to offload",
                "none is needed if the certificates are ECDSA: those are as cheap without a GPU");
    else if (certificates->other > 0)
        og_warn(program->name,
                og_format("certificates that are not RSA stay on the CPU: %u of %u",
                          certificates->other,
                          certificates->rsa + certificates->other + certificates->unread),
                "none is needed; where a name has both kinds, most clients choose ECDSA");
}

void og_check_curves(const struct og_program *program, const struct og_directive *curves)
{
    static const char *const slow[] = {"secp384r1", "P-384", "secp521r1", "P-521"};

    for (size_t i = 0; i < sizeof(slow) / sizeof(slow[0]); i++)
        if (og_starts_with(og_word(curves, 1), slow[i]))
            og_warn(program->name,
                    og_at(curves, og_format("key exchange on %s costs the CPU more than the RSA "
                                            "signature that is saved",
                                            slow[i])),
                    "list X25519 or P-256 first");
}

void og_server_find_process(struct og_program *program, const char *pid_file)
{
    const char *text = pid_file != NULL ? og_read_file(pid_file, NULL) : NULL;
    pid_t pid = text != NULL ? (pid_t)strtol(text, NULL, 10) : 0;
    const char *command = pid > 0 ? og_read_process_file(pid, "comm", NULL) : NULL;

    if (program->pid == 0 && command != NULL && og_starts_with(command, program->name))
        program->pid = pid;
}

bool og_needs_openssl_conf(const struct og_program *program)
{
    return !program->openssl_cnf_is_implied && !og_equal(program->openssl_cnf, "/dev/null") &&
           !og_same_file(program->openssl_cnf, og_system_file());
}
