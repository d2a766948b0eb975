#include "tools/enable/account.h"

#include <grp.h>
#include <limits.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/check/program.h"
#include "tools/check/scratch.h"

enum {
    NOBODY = 65534,
};

/* The id that `name` spells, or `otherwise`. */
static unsigned number(const char *name, unsigned otherwise)
{
    return name[0] != '\0' && name[strspn(name, "0123456789")] == '\0' ? strtoul(name, NULL, 10)
                                                                       : otherwise;
}

static gid_t group_id(const char *name)
{
    const struct group *group = getgrnam(name);

    return group != NULL ? group->gr_gid : number(name, NOBODY);
}

static bool is_dynamic(const struct og_unit *unit)
{
    const char *value = og_unit_setting(unit, "DynamicUser");

    return value != NULL && (strchr("1yYtT", value[0]) != NULL || strcasecmp(value, "on") == 0);
}

static bool starts_privileged(const struct og_unit *unit)
{
    const char *program = og_unit_setting(unit, "ExecStart");

    return program != NULL && strspn(program, "-@:+!") > strspn(program, "-@:") &&
           strstr(program, "!!") == NULL;
}

static const char *supplementary_groups(const struct og_unit *unit, const char *user, gid_t group)
{
    struct og_list named = og_unit_words(unit, "SupplementaryGroups");
    int count = NGROUPS_MAX;
    gid_t *listed = og_scratch(count * sizeof(*listed));
    const char *groups = "";

    if (user == NULL || getgrouplist(user, group, listed, &count) < 0)
        count = 0;
    for (int i = 0; i < count; i++)
        groups = og_format("%s %u", groups, (unsigned)listed[i]);
    og_list_add(&named, OG_SERVICE_GROUP);
    for (size_t i = 0; i < named.count; i++)
        groups = og_format("%s %u", groups, (unsigned)group_id(named.each[i]));
    return groups;
}

const struct og_identity *og_unit_identity(const struct og_unit *unit)
{
    const char *name = og_unit_setting(unit, "User"), *group = og_unit_setting(unit, "Group");
    const struct og_list ambient = og_unit_words(unit, "AmbientCapabilities");

    if (geteuid() != 0 || !og_tree_is_ours() || (name == NULL && !is_dynamic(unit)) ||
        starts_privileged(unit))
        return NULL;
    name = name != NULL && !is_dynamic(unit) ? name : "";
    const struct passwd *account = getpwnam(name);
    account = account != NULL ? account : getpwuid(number(name, NOBODY));
    const char *known_name = account != NULL ? og_format("%s", account->pw_name) : NULL;
    struct og_identity *identity = og_scratch(sizeof(*identity));
    identity->user = account != NULL ? account->pw_uid : number(name, NOBODY);
    identity->group = account != NULL ? account->pw_gid : NOBODY;
    identity->group = group != NULL ? group_id(group) : identity->group;
    identity->groups = supplementary_groups(unit, known_name, identity->group);
    /* nginx binds its ports even to test its configuration. */
    if (og_list_has(&ambient, "CAP_NET_BIND_SERVICE"))
        identity->capabilities = UINT64_C(1) << CAP_NET_BIND_SERVICE;
    return identity->user != 0 ? identity : NULL;
}

bool og_is_nobody(const struct og_identity *identity)
{
    return identity != NULL && identity->user == NOBODY;
}
