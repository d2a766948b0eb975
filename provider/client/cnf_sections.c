#include "client/cnf_sections.h"

#include <string.h>

static const char *without_prefix(const char *name)
{
    const char *dot = strchr(name, '.');

    return dot != NULL ? dot + 1 : name;
}

STACK_OF(CONF_VALUE) * og_cnf_lines(const CONF *file, const char *section)
{
    return section != NULL ? NCONF_get_section(file, section) : NULL;
}

const char *og_cnf_value(const CONF *file, const char *section, const char *name)
{
    STACK_OF(CONF_VALUE) *lines = og_cnf_lines(file, section);
    const char *value = NULL;

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++)
        if (strcmp(without_prefix(sk_CONF_VALUE_value(lines, i)->name), name) == 0)
            value = sk_CONF_VALUE_value(lines, i)->value;
    return value;
}

bool og_cnf_is_openssls(const char *name)
{
    static const char *const names[] = {"activate", "module", "identity", "soft_load"};

    for (size_t i = 0; i < sizeof(names) / sizeof(names[0]); i++)
        if (strcmp(without_prefix(name), names[i]) == 0)
            return true;
    return false;
}

const char *og_cnf_provider_list(const CONF *file, const char *start, int index)
{
    static const char module[] = "providers";
    STACK_OF(CONF_VALUE) *lines = og_cnf_lines(file, start);

    for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
        const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
        /* Here it is a suffix that OpenSSL ignores, and it accepts a name that is cut short. */
        const char *dot = strrchr(line->name, '.');
        size_t length = dot != NULL ? (size_t)(dot - line->name) : strlen(line->name);
        if (length > 0 && strncmp(module, line->name, length) == 0 && index-- == 0)
            return line->value;
    }
    return NULL;
}

const char *og_cnf_provider_section(const CONF *file, const char *start, const char *provider,
                                    int index)
{
    const char *list;

    for (int n = 0; (list = og_cnf_provider_list(file, start, n)) != NULL; n++) {
        STACK_OF(CONF_VALUE) *lines = og_cnf_lines(file, list);
        for (int i = 0; i < sk_CONF_VALUE_num(lines); i++) {
            const CONF_VALUE *line = sk_CONF_VALUE_value(lines, i);
            const char *identity = og_cnf_value(file, line->value, "identity");
            if (strcmp(identity != NULL ? identity : without_prefix(line->name), provider) == 0 &&
                index-- == 0)
                return line->value;
        }
    }
    return NULL;
}
