#include "client/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    QUOTED_VALUE_BYTES = 64
};

const char *const og_setting_names[] = {
    "offload", "socket", "service_user", "autostart", "backend", "wait_fd", NULL,
};

/* Returns the index of `value` in a list ended by NULL, or -1. */
static int choose(const char *value, const char *const *choices)
{
    for (int i = 0; choices[i] != NULL; i++)
        if (strcasecmp(value, choices[i]) == 0)
            return i;
    return -1;
}

static const char *const offload_names[] = {
    [OG_OFFLOAD_AUTO] = "auto",
    [OG_OFFLOAD_ALWAYS] = "always",
    [OG_OFFLOAD_NEVER] = "never",
    NULL,
};

const char *og_offload_name(enum og_offload offload)
{
    return offload_names[offload];
}

static bool set_offload(struct og_settings *settings, const char *value)
{
    int choice = choose(value, offload_names);
    if (choice >= 0)
        settings->offload = (enum og_offload)choice;
    settings->offload_was_requested |= choice >= 0;
    return choice >= 0;
}

static bool set_socket(struct og_settings *settings, const char *value)
{
    size_t length = strlen(value);
    if (length >= sizeof settings->socket || strcmp(value, "@") == 0)
        return false;
    memcpy(settings->socket, value, length + 1);
    settings->offload_was_requested |= length > 0;
    return true;
}

static bool set_service_user(struct og_settings *settings, const char *value)
{
    size_t length = strlen(value);
    if (length == 0 || length >= sizeof settings->service_user || strpbrk(value, ": \t\r\n"))
        return false;
    memcpy(settings->service_user, value, length + 1);
    return true;
}

static bool set_autostart(struct og_settings *settings, const char *value)
{
    static const char *const no_then_yes[] = {"no", "yes", "false", "true", "off",
                                              "on", "0",   "1",     NULL};
    int choice = choose(value, no_then_yes);
    if (choice >= 0)
        settings->autostart = choice % 2 == 1;
    return choice >= 0;
}

static bool set_backend(struct og_settings *settings, const char *value)
{
    static const char *const choices[] = {"auto", "cuda", "opencl", NULL};
    int choice = choose(value, choices);
    if (choice >= 0)
        settings->backend = choices[choice];
    return choice >= 0;
}

static bool set_wait_fd(struct og_settings *settings, const char *value)
{
    static const char *const choices[] = {"per-job", "shared", NULL};
    int choice = choose(value, choices);
    if (choice >= 0)
        settings->shared_wait_fd = choice == 1;
    return choice >= 0;
}

static const struct rule {
    const char *name;
    const char *variable;
    bool (*set)(struct og_settings *, const char *value);
    const char *accepted;
} rules[] = {
    {"offload", "OSSL_GPU_OFFLOAD", set_offload, "auto, always or never"},
    {"socket", "OSSL_GPU_SOCKET", set_socket, "a path or @abstract-name of at most 107 bytes"},
    {"service_user", "OSSL_GPU_SERVICE_USER", set_service_user,
     "a user name or number of at most 63 bytes, or " OG_UNMAPPED_USER},
    {"autostart", "OSSL_GPU_AUTOSTART", set_autostart, "yes or no"},
    {"backend", "OSSL_GPU_BACKEND", set_backend, "auto, cuda or opencl"},
    {"wait_fd", "OSSL_GPU_WAIT_FD", set_wait_fd, "per-job or shared"},
};

enum {
    RULES = sizeof rules / sizeof rules[0]
};

/* Shortens the user's text and keeps its control characters out of logs and terminals. */
static const char *printable(const char *text, char out[QUOTED_VALUE_BYTES])
{
    size_t length = strnlen(text, QUOTED_VALUE_BYTES - 1);
    for (size_t i = 0; i < length; i++) {
        out[i] = text[i];
        if ((unsigned char)text[i] < ' ' || text[i] == '\x7f')
            out[i] = '?';
    }
    if (text[length] != '\0')
        memset(out + length - 3, '.', 3);
    out[length] = '\0';
    return out;
}

static bool apply(struct og_settings *settings, const struct rule *rule, const char *source,
                  const char *value, char error[OG_SETTING_ERROR_BYTES])
{
    char quoted[QUOTED_VALUE_BYTES];
    if (rule->set(settings, value))
        return true;
    (void)snprintf(error, OG_SETTING_ERROR_BYTES, "bad value \"%s\" for %s: expected %s",
                   printable(value, quoted), source, rule->accepted);
    return false;
}

void og_settings_init(struct og_settings *settings)
{
    *settings = (struct og_settings){
        .offload = OG_OFFLOAD_AUTO,
        .service_user = "ossl-gpu",
        .autostart = true,
        .backend = "auto",
    };
}

bool og_settings_set(struct og_settings *settings, const char *name, const char *value,
                     char error[OG_SETTING_ERROR_BYTES])
{
    char quoted[QUOTED_VALUE_BYTES];
    for (size_t i = 0; i < RULES; i++)
        if (strcmp(name, rules[i].name) == 0)
            return apply(settings, &rules[i], name, value, error);
    (void)snprintf(error, OG_SETTING_ERROR_BYTES,
                   "unknown setting \"%s\": expected offload, socket, service_user, autostart, "
                   "backend or wait_fd",
                   printable(name, quoted));
    return false;
}

bool og_settings_read_environment(struct og_settings *settings, char error[OG_SETTING_ERROR_BYTES])
{
    for (size_t i = 0; i < RULES; i++) {
        const char *value = secure_getenv(rules[i].variable);
        /* Shells and unit files clear a variable by leaving it empty. */
        if (value == NULL || value[0] == '\0')
            continue;
        if (!apply(settings, &rules[i], rules[i].variable, value, error))
            return false;
    }
    return true;
}

bool og_settings_agree(const struct og_settings *settings, char error[OG_SETTING_ERROR_BYTES])
{
    if (strcmp(settings->service_user, OG_UNMAPPED_USER) != 0 ||
        og_settings_trust_unmapped(settings))
        return true;
    (void)snprintf(error, OG_SETTING_ERROR_BYTES,
                   "service_user = " OG_UNMAPPED_USER
                   " needs socket to be set to an absolute path");
    return false;
}

bool og_settings_trust_unmapped(const struct og_settings *settings)
{
    return strcmp(settings->service_user, OG_UNMAPPED_USER) == 0 && settings->socket[0] == '/';
}
