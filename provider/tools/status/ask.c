#include "tools/status/ask.h"

#include <unistd.h>

enum {
    TIMEOUT_MS = 5000,
};

const char *og_set_service_option(struct og_settings *settings, int letter, const char *value,
                                  char error[OG_SETTING_ERROR_BYTES])
{
    if (letter != 's' && letter != 'u')
        return "see --help for the options";
    return og_settings_set(settings, letter == 's' ? "socket" : "service_user", value, error)
               ? NULL
               : error;
}

bool og_ask_service(const struct og_settings *settings, struct og_status_answer *answer,
                    struct og_status_client *clients)
{
    return og_status_query(settings, TIMEOUT_MS, answer, clients);
}

bool og_shares_pids_with(const struct og_status *status)
{
    return status->asker_pid == (uint64_t)getpid();
}
