/* Reads the settings from openssl.cnf and the environment, and finds misspelt ones. */
#ifndef OG_OPENSSL_READ_SETTINGS_H
#define OG_OPENSSL_READ_SETTINGS_H

#include "client/settings.h"
#include "openssl/upcalls.h"

/* False, with a message that names the setting, if one is unknown or has a bad value. */
bool og_read_settings(const struct og_core *core, struct og_settings *settings,
                      char error[OG_SETTING_ERROR_BYTES]);

#endif
