#include "client/transport/trust.h"

#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PASSWD_LINE_BYTES = 1024,
    USUAL_OVERFLOW_UID = 65534,
};

struct account {
    struct passwd entry;
    char text[PASSWD_LINE_BYTES];
};

/* In a chroot, /etc/passwd may be the work of the very user whom the host has confined. */
static bool only_root_can_write(FILE *file)
{
    struct stat status;

    return fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == 0 &&
           (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

/* By name, or by `uid` if that is NULL. */
static bool find_account(const char *name, uid_t uid, struct account *account)
{
    FILE *file = fopen("/etc/passwd", "re");
    struct passwd *entry = NULL;
    bool found = false;

    if (file == NULL)
        return false;
    bool believed = only_root_can_write(file);
    while (believed && !found &&
           fgetpwent_r(file, &account->entry, account->text, sizeof(account->text), &entry) == 0)
        found = name != NULL ? strcmp(entry->pw_name, name) == 0 : entry->pw_uid == uid;
    fclose(file);
    return found;
}

/* The number at position `index` in the file's first line, or `otherwise`. */
static unsigned long read_number(const char *path, int index, unsigned long otherwise)
{
    FILE *file = fopen(path, "re");
    char line[64];
    unsigned long number = otherwise;

    if (file == NULL)
        return otherwise;
    char *rest = fgets(line, sizeof(line), file);
    for (int i = 0; rest != NULL && i <= index; i++)
        number = strtoul(rest, &rest, 10);
    fclose(file);
    return number;
}

bool og_may_be_unmapped(uid_t uid)
{
    return uid == (uid_t)-1 ||
           (uid == read_number("/proc/sys/kernel/overflowuid", 0, USUAL_OVERFLOW_UID) &&
            read_number("/proc/self/uid_map", 2, 0) != (uid_t)-1);
}

void og_trust_look_up(struct og_trust *trust, const char *service_user)
{
    struct account account;

    if (service_user[0] != '\0' && service_user[strspn(service_user, "0123456789")] == '\0') {
        unsigned long long number = strtoull(service_user, NULL, 10);
        trust->service_uid = (uid_t)number;
        trust->service_user_exists = number < (uid_t)-1;
    } else if (strcmp(service_user, OG_UNMAPPED_USER) != 0 &&
               find_account(service_user, 0, &account)) {
        trust->service_uid = account.entry.pw_uid;
        trust->service_user_exists = true;
    }
}

bool og_is_open_to_own_user(void)
{
    uid_t at_exec = getauxval(AT_EUID);
    uid_t real, effective, saved;

    return getauxval(AT_SECURE) == 0 && getresuid(&real, &effective, &saved) == 0 &&
           real == at_exec && effective == at_exec && saved == at_exec &&
           prctl(PR_GET_DUMPABLE) == 1;
}

bool og_trusts_own_user(void)
{
    return og_is_open_to_own_user() && !og_may_be_unmapped(geteuid());
}

enum og_standing og_standing_of(struct og_trust *trust, const struct og_settings *settings,
                                uid_t peer)
{
    if (og_may_be_unmapped(peer))
        return peer != (uid_t)-1 && og_settings_trust_unmapped(settings) ? OG_TRUSTED
                                                                         : OG_UNTRUSTED;
    if (peer == 0)
        return OG_TRUSTED;
    if (peer == geteuid() && og_is_open_to_own_user())
        return OG_TRUSTED_AS_OWN_USER;
    /* The account may have been made since the last look. */
    if (!trust->service_user_exists)
        og_trust_look_up(trust, settings->service_user);
    return trust->service_user_exists && peer == trust->service_uid ? OG_TRUSTED : OG_UNTRUSTED;
}

bool og_home_directory(char *home, size_t capacity)
{
    struct account account;

    return find_account(NULL, geteuid(), &account) &&
           (size_t)snprintf(home, capacity, "%s", account.entry.pw_dir) < capacity;
}
