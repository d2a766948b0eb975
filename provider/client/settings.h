/* The settings of openssl.cnf and their environment overrides. */
#ifndef OG_CLIENT_SETTINGS_H
#define OG_CLIENT_SETTINGS_H

#include <stdbool.h>

/* As `service_user`: any user from outside this process's user namespace. */
#define OG_UNMAPPED_USER "unmapped"

enum {
    OG_SOCKET_NAME_BYTES = 108,
    OG_USER_NAME_BYTES = 64,
    OG_SETTING_ERROR_BYTES = 256,
};

enum og_offload {
    OG_OFFLOAD_AUTO,
    OG_OFFLOAD_ALWAYS,
    OG_OFFLOAD_NEVER,
};

struct og_settings {
    enum og_offload offload;
    char socket[OG_SOCKET_NAME_BYTES]; /* empty: the system service, then the user's */
    char service_user[OG_USER_NAME_BYTES];
    bool autostart;
    const char *backend; /* static: "auto", "cuda" or "opencl" */
    bool shared_wait_fd;
    /* By setting `offload` or `socket`, loading the provider by name, or calling the library. */
    bool offload_was_requested;
};

const char *og_offload_name(enum og_offload offload);

/* The names that og_settings_set accepts, ended by NULL. */
extern const char *const og_setting_names[];

void og_settings_init(struct og_settings *settings);

/* Both return false with a message that names the setting, the value and what is accepted. */
bool og_settings_set(struct og_settings *settings, const char *name, const char *value,
                     char error[OG_SETTING_ERROR_BYTES]);
bool og_settings_read_environment(struct og_settings *settings, char error[OG_SETTING_ERROR_BYTES]);

/* The same for settings that contradict each other, once all have been read. */
bool og_settings_agree(const struct og_settings *settings, char error[OG_SETTING_ERROR_BYTES]);

/*
 * An unmapped id could be anybody's, so the trust rests on the path alone. Anyone can take an
 * abstract name, and a relative path moves with the program's folder.
 */
bool og_settings_trust_unmapped(const struct og_settings *settings);

#endif
