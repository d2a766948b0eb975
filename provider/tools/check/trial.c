#include "tools/check/trial.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <openssl/conf.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <openssl/x509.h>

#include "protocol/names.h"
#include "tools/check/imitation.h"
#include "tools/check/isolation.h"
#include "tools/check/openssl_cnf.h"
#include "tools/check/scratch.h"

enum {
    KEY_BITS = 2048,
    /* The provider waits for three minutes for a device that is starting. */
    PATIENCE_S = 240,
};

static const unsigned char message[] = "ossl-gpu check";

/* The child's state. It ends by _exit, and frees nothing. */
struct trial_child {
    struct og_trial *trial; /* shared with the parent */
    OSSL_LIB_CTX *library;  /* the program's; the default context has the default provider alone */
    OSSL_PROVIDER *gpu;
};

static _Noreturn void finish(const struct trial_child *child, enum og_trial_outcome outcome,
                             const char *detail)
{
    child->trial->outcome = outcome;
    snprintf(child->trial->detail, sizeof(child->trial->detail), "%s", detail);
    _exit(EXIT_SUCCESS);
}

static void follow_haproxy(const struct trial_child *child, const struct og_statement *global)
{
    OG_EACH_STATEMENT(line, global) {
        const char *value = og_word(line, 1);
        if ((og_is(line, "ssl-provider-path") &&
             !OSSL_PROVIDER_set_default_search_path(child->library, value)) ||
            (og_is(line, "ssl-provider") && OSSL_PROVIDER_load(child->library, value) == NULL) ||
            (og_is(line, "ssl-propquery") && !EVP_set_default_properties(child->library, value)))
            finish(child, OG_TRIAL_CONFIGURATION_REFUSED,
                   og_format("%s: %s", og_word(line, 0), og_openssl_error()));
    }
}

static int note_gpu(OSSL_PROVIDER *provider, void *found)
{
    if (og_equal(OSSL_PROVIDER_get0_name(provider), "gpu"))
        *(OSSL_PROVIDER **)found = provider;
    return 1;
}

static void load(struct trial_child *child, const struct og_program *program, const char *module)
{
    const char *path = program->openssl_cnf;

    if (module != NULL) {
        OSSL_PROVIDER_set_default_search_path(child->library, og_folder_of(module));
        child->gpu = OSSL_PROVIDER_load(child->library, "gpu");
        if (child->gpu == NULL)
            finish(child, OG_TRIAL_NOT_LOADED, og_openssl_error());
        return;
    }
    if (CONF_modules_load_file_ex(child->library, path, program->application,
                                  CONF_MFLAGS_DEFAULT_SECTION | CONF_MFLAGS_IGNORE_MISSING_FILE) <=
        0)
        finish(child, OG_TRIAL_CONFIGURATION_REFUSED, og_openssl_error());
    follow_haproxy(child, program->haproxy_global);
    OSSL_PROVIDER_do_all(child->library, note_gpu, &child->gpu);
    if (child->gpu != NULL)
        return;
    /* OpenSSL has discarded the reason, and the loader can give it again. */
    bool opens = program->module == NULL || dlopen(program->module, RTLD_NOW) != NULL;
    finish(child, OG_TRIAL_NOT_LOADED,
           opens ? "it is no provider, or belongs to another OpenSSL" : dlerror());
}

static void require_active(const struct trial_child *child)
{
    const char *why_not = "";
    int status = 0;
    OSSL_PARAM params[] = {OSSL_PARAM_int(OSSL_PROV_PARAM_STATUS, &status),
                           OSSL_PARAM_utf8_ptr(OSSL_PROV_PARAM_BUILDINFO, (char **)&why_not, 0),
                           OSSL_PARAM_END};

    if (!OSSL_PROVIDER_get_params(child->gpu, params) || !status)
        finish(child, OG_TRIAL_INACTIVE, why_not);
}

static bool is_number(const char *text)
{
    return text[0] != '\0' && text[strspn(text, "0123456789")] == '\0';
}

static void require(const struct trial_child *child, bool done, const char *what, const char *name)
{
    if (!done)
        finish(child, OG_TRIAL_NO_SUCH_IDENTITY,
               og_format("%s %s: %s", what, name, errno != 0 ? strerror(errno) : "there is none"));
}

static void change_groups(const struct trial_child *child, const struct og_program *program,
                          const struct passwd *account)
{
    const char *name = program->group;
    gid_t id = account != NULL ? account->pw_gid : 0;

    if (name != NULL) {
        errno = 0;
        const struct group *group = getgrnam(name);
        require(child, group != NULL || is_number(name), "group", name);
        id = group != NULL ? group->gr_gid : strtoul(name, NULL, 10);
    }
    bool keeps_others = account != NULL && !program->drops_other_groups;
    require(child,
            (keeps_others ? initgroups(account->pw_name, id) : setgroups(0, NULL)) == 0 &&
                setgid(id) == 0,
            "group", og_format("%u", (unsigned)id));
}

/* As servers do, it forks first. */
static void become_worker(const struct trial_child *child, const struct og_program *program)
{
    const char *name = program->user != NULL ? program->user : "0";
    pid_t worker = fork();

    if (worker != 0)
        _exit(og_wait_for_child(worker, &(int){0}) ? EXIT_SUCCESS : EXIT_FAILURE);
    alarm(PATIENCE_S);
    errno = 0;
    const struct passwd *account =
        is_number(name) ? getpwuid(strtoul(name, NULL, 10)) : getpwnam(name);
    require(child, account != NULL || is_number(name), "user", name);
    uid_t id = account != NULL ? account->pw_uid : strtoul(name, NULL, 10);
    change_groups(child, program, account);
    if (program->chroot != NULL)
        require(child, chroot(program->chroot) == 0 && chdir("/") == 0, "chroot", program->chroot);
    require(child, setuid(id) == 0, "user", name);
}

static bool has_counted(const struct trial_child *child, const char *name)
{
    uint64_t count = 0;
    OSSL_PARAM params[] = {OSSL_PARAM_uint64(name, &count), OSSL_PARAM_END};

    return OSSL_PROVIDER_get_params(child->gpu, params) && count > 0;
}

/* The key is decoded in the program's context, as one from a file would be. */
static void sign(const struct trial_child *child, EVP_PKEY *original)
{
    unsigned char signature[KEY_BITS / 8];
    size_t length = sizeof(signature);
    unsigned char *encoded = NULL;
    int encoded_length = i2d_PrivateKey(original, &encoded);
    const unsigned char *reading = encoded;
    EVP_PKEY *key =
        d2i_PrivateKey_ex(EVP_PKEY_RSA, NULL, &reading, encoded_length, child->library, NULL);
    EVP_MD_CTX *signing = EVP_MD_CTX_new();
    EVP_MD_CTX *verifying = EVP_MD_CTX_new();

    if (key == NULL || signing == NULL || verifying == NULL ||
        EVP_DigestSignInit_ex(signing, NULL, "SHA256", child->library, NULL, key, NULL) <= 0 ||
        EVP_DigestSign(signing, signature, &length, message, sizeof(message)) <= 0)
        finish(child, OG_TRIAL_CANNOT_SIGN, og_openssl_error());
    if (EVP_DigestVerifyInit(verifying, NULL, EVP_sha256(), NULL, original) <= 0 ||
        EVP_DigestVerify(verifying, signature, length, message, sizeof(message)) <= 0)
        finish(child, OG_TRIAL_WRONG_SIGNATURE, "");
}

/* The last assignment wins, and is the first in the list. */
static void set_variables(const struct og_program *program, const struct og_trial_plan *plan)
{
    for (char **each = environ; *each != NULL;) {
        bool is_setting = og_starts_with(*each, "OSSL_GPU_") &&
                          !og_starts_with(*each, "OSSL_GPU_SYSTEM_CONF=") &&
                          strchr(*each, '=') != NULL;
        if (is_setting)
            unsetenv(og_format("%.*s", (int)strcspn(*each, "="), *each));
        each = is_setting ? environ : each + 1;
    }
    for (const struct og_assignment *each = program->assignments; each != NULL;
         each = each->earlier)
        setenv(each->variable, each->value, 0);
    setenv("OPENSSL_CONF", plan->module != NULL ? "/dev/null" : program->openssl_cnf, 1);
    setenv("OSSL_GPU_OFFLOAD", plan->offloads ? "always" : "never", 1);
    setenv("OSSL_GPU_AUTOSTART", plan->may_start_service ? "yes" : "no", 1);
    setenv("OSSL_GPU_SERVICE_USER", program->settings.service_user, 1);
    if (plan->module_folder != NULL)
        setenv("OPENSSL_MODULES", plan->module_folder, 1);
    if (plan->process != NULL)
        setenv("XDG_RUNTIME_DIR", plan->runtime_folder != NULL ? plan->runtime_folder : "", 1);
}

/* The module is opened first, because the process's files are not to be trusted. */
static void imitate(const struct trial_child *child, const struct og_trial_plan *plan)
{
    if (dlopen(og_resolve(og_folder_of(plan->module), "gpu.so"), RTLD_NOW) == NULL)
        finish(child, OG_TRIAL_NOT_LOADED, dlerror());
    const char *obstacle = og_imitate_process(plan->process);
    if (obstacle != NULL)
        finish(child, OG_TRIAL_NO_SUCH_IDENTITY, og_format("%s: %s", obstacle, strerror(errno)));
}

static _Noreturn void attempt(struct trial_child *child, const struct og_program *program,
                              const struct og_trial_plan *plan, EVP_PKEY *key)
{
    og_limit_time(PATIENCE_S);
    /* The provider prints what the check reports in its own way. */
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    set_variables(program, plan);
    child->library = OSSL_LIB_CTX_new();
    if (key == NULL || child->library == NULL)
        finish(child, OG_TRIAL_BROKE, og_openssl_error());

    if (plan->process != NULL)
        imitate(child, plan);
    load(child, program, plan->module);
    if (EVP_default_properties_is_fips_enabled(child->library) ||
        OSSL_PROVIDER_available(child->library, "fips"))
        finish(child, OG_TRIAL_FIPS, "");
    require_active(child);
    if (plan->becomes_worker)
        become_worker(child, program);
    ERR_clear_error();
    sign(child, key);
    if (plan->process != NULL)
        og_observe(&program->settings, plan->family, &child->trial->observation);
    if (has_counted(child, "device_rsa_private_ops"))
        finish(child, OG_TRIAL_ON_DEVICE, "");
    for (int reason = 0; reason < OG_CPU_REASONS; reason++) {
        child->trial->reason = reason;
        if (has_counted(child, og_format("cpu_%s", og_cpu_reason_name(reason))))
            finish(child, OG_TRIAL_ON_CPU, "");
    }
    finish(child, OG_TRIAL_BYPASSED, "");
}

struct og_trial og_run_trial(const struct og_program *program, const struct og_trial_plan *plan)
{
    static EVP_PKEY *key;
    struct og_trial result = {.detail = "the process crashed, or did not finish in four minutes"};
    struct og_trial *shared = og_shared_memory(sizeof(result));

    if (key == NULL)
        key = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)KEY_BITS);
    *shared = result;
    const pid_t pid = fork();
    if (pid == 0)
        attempt(&(struct trial_child){.trial = shared}, program, plan, key);
    if (og_wait_for_child(pid, &(int){0}))
        result = *shared;
    else
        snprintf(result.detail, sizeof(result.detail), "%s", strerror(errno));
    result.detail[sizeof(result.detail) - 1] = '\0';
    munmap(shared, sizeof(result));
    return result;
}
