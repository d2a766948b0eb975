/* What is particular to each server, as Debian packages it. */
#include <string.h>

#include "tools/check/scratch.h"
#include "tools/enable/plan.h"

static bool is_instance(const struct og_unit *unit)
{
    return unit->instance != NULL && unit->instance[0] != '\0';
}

static const char *read_all(const char *folder)
{
    struct og_list files = og_tree_list(folder, "*.conf");
    const char *all = "";

    for (size_t i = 0; i < files.count; i++) {
        const char *text = og_tree_read(files.each[i]);
        all = og_format("%s\n%s", all, text != NULL ? text : "");
    }
    return all;
}

static void plan_apache(struct og_plan *plan)
{
    const char *folder = og_unit_variable(&plan->unit, "APACHE_CONFDIR", NULL);
    const char *text =
        og_tree_read(og_resolve(folder != NULL ? folder : "/etc/apache2", "envvars"));

    og_plan_account(plan, og_last_value(text, "APACHE_RUN_USER", "www-data"),
                    og_last_value(text, "APACHE_RUN_GROUP", NULL));
    if (plan->unit.instance == NULL)
        plan->validation = og_words("apache2ctl configtest");
}

static void plan_postfix(struct og_plan *plan)
{
    const bool is_other = is_instance(&plan->unit) && !og_equal(plan->unit.instance, "-");
    const char *folder = og_resolve("/etc", is_other ? plan->unit.instance : "postfix");
    const char *text = og_tree_read(og_resolve(folder, "main.cf"));

    og_plan_account(plan, og_last_value(text, "mail_owner", "postfix"), NULL);
    og_list_add(&plan->chroots, og_last_value(text, "queue_directory", "/var/spool/postfix"));
    plan->clears_environment = plan->starts_workers_on_demand = true;
    plan->validation = og_words(og_format("postfix -c %s check", folder));
}

static void plan_dovecot(struct og_plan *plan)
{
    const char *main = og_tree_read("/etc/dovecot/dovecot.conf");
    const char *text = og_format("%s%s", main != NULL ? main : "", read_all("/etc/dovecot/conf.d"));

    og_plan_account(plan, og_last_value(text, "default_login_user", "dovenull"), NULL);
    og_list_add(&plan->chroots,
                og_resolve(og_last_value(text, "base_dir", "/run/dovecot"), "login"));
    plan->clears_environment = plan->starts_workers_on_demand = true;
    plan->validation = og_words("doveconf -n");
    if (!og_equal(og_last_value(text, "service_count", NULL), "0"))
        og_list_add(&plan->notes,
                    "A login process that serves one connection never has enough load for the "
                    "device. To let each\nserve many, which isolates them less, add to "
                    "/etc/dovecot/conf.d/10-master.conf:\n\n"
                    "    service imap-login {\n      service_count = 0\n    }");
}

static void plan_postgresql(struct og_plan *plan)
{
    og_plan_account(plan, "postgres", NULL);
    plan->clears_environment = true;
    og_list_add(&plan->notes, "PostgreSQL signs once in each connection's process, which is never "
                              "enough load for the device.");
}

static void plan_stunnel(struct og_plan *plan)
{
    const char *text = is_instance(&plan->unit)
                           ? og_tree_read(og_format("/etc/stunnel/%s.conf", plan->unit.instance))
                           : read_all("/etc/stunnel");
    struct og_list groups = og_values(text, "setgid");
    struct og_list chroots = og_values(text, "chroot");

    /* Without setgid it keeps the unit's groups. */
    plan->user = og_last_value(text, "setuid", NULL);
    for (size_t i = 0; i < groups.count; i++)
        og_plan_account(plan, NULL, groups.each[i]);
    for (size_t i = 0; i < chroots.count; i++)
        og_list_add_once(&plan->chroots, chroots.each[i]);
}

/* Redis needs only the general steps. */
static const struct server {
    const char *stem;
    void (*plan)(struct og_plan *plan);
} servers[] = {
    {"nginx", og_plan_nginx},  {"haproxy", og_plan_haproxy}, {"apache2", plan_apache},
    {"postfix", plan_postfix}, {"dovecot", plan_dovecot},    {"postgresql", plan_postgresql},
    {"stunnel", plan_stunnel}, {"stunnel4", plan_stunnel},
};

void og_plan_server(struct og_plan *plan)
{
    for (size_t i = 0; i < sizeof(servers) / sizeof(servers[0]); i++)
        if (og_equal(plan->unit.stem, servers[i].stem)) {
            servers[i].plan(plan);
            return;
        }
    if (og_unit_setting(&plan->unit, "User") == NULL &&
        og_unit_setting(&plan->unit, "DynamicUser") == NULL)
        og_list_add(&plan->notes,
                    "If the program changes user by itself, admit its group in "
                    "/etc/default/ossl-gpud:\n\n    OSSL_GPUD_OPTIONS=\"--group GROUP\"");
}

const char *og_serving_unit(const char *given)
{
    static const char *const names[][2] = {
        {"postfix", "postfix@-"}, {"postgresql", "postgresql@"}, {"stunnel", "stunnel@"},
        {"apache", "apache2"},    {"redis", "redis-server"},
    };
    struct og_unit unit;

    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
        if ((og_equal(given, names[i][0]) ||
             og_equal(given, og_format("%s.service", names[i][0]))) &&
            og_unit_find(names[i][1], &unit) && unit.text != NULL)
            return names[i][1];
    return given;
}
