#include <stdlib.h>
#include <string.h>

#include "client/settings.h"
#include "tests/support/suite.h"

static struct og_settings settings;
static char error[OG_SETTING_ERROR_BYTES];

static void each_setting_takes_effect(void)
{
    static const char *const values[] = {"Always", "@here", "1234", "no", "opencl", "shared"};

    og_settings_init(&settings);
    CU_ASSERT(settings.offload == OG_OFFLOAD_AUTO && settings.autostart);
    CU_ASSERT(!settings.shared_wait_fd && settings.socket[0] == '\0');
    CU_ASSERT_PTR_NULL(og_setting_names[OG_COUNT(values)]);
    for (size_t i = 0; i < OG_COUNT(values); i++)
        CU_ASSERT(og_settings_set(&settings, og_setting_names[i], values[i], error));
    CU_ASSERT(settings.offload == OG_OFFLOAD_ALWAYS && !settings.autostart);
    CU_ASSERT(settings.shared_wait_fd);
    CU_ASSERT_STRING_EQUAL(settings.socket, "@here");
    CU_ASSERT_STRING_EQUAL(settings.service_user, "1234");
    CU_ASSERT_STRING_EQUAL(settings.backend, "opencl");
}

static void errors_name_the_setting_the_value_and_the_choices(void)
{
    og_settings_init(&settings);
    CU_ASSERT_FALSE(og_settings_set(&settings, "offload", "some\ntimes", error));
    CU_ASSERT_STRING_EQUAL(error,
                           "bad value \"some?times\" for offload: expected auto, always or never");
    CU_ASSERT_EQUAL(settings.offload, OG_OFFLOAD_AUTO);

    CU_ASSERT_FALSE(og_settings_set(&settings, "ofload", "auto", error));
    CU_ASSERT_PTR_NOT_NULL(strstr(error, "\"ofload\""));
    for (const char *const *name = og_setting_names; *name != NULL; name++)
        CU_ASSERT_PTR_NOT_NULL(strstr(error, *name));
}

static void socket_names_have_a_limit(void)
{
    char name[OG_SOCKET_NAME_BYTES + 1] = "";

    og_settings_init(&settings);
    memset(name, 'x', OG_SOCKET_NAME_BYTES - 1);
    CU_ASSERT(og_settings_set(&settings, "socket", name, error));
    name[OG_SOCKET_NAME_BYTES - 1] = 'x';
    CU_ASSERT_FALSE(og_settings_set(&settings, "socket", name, error));
    CU_ASSERT_PTR_NOT_NULL(strstr(error, "x...\" for socket"));
    CU_ASSERT_FALSE(og_settings_set(&settings, "socket", "@", error));
}

static void the_environment_wins_unless_empty(void)
{
    og_settings_init(&settings);
    CU_ASSERT(og_settings_set(&settings, "offload", "always", error));
    CU_ASSERT(og_settings_set(&settings, "socket", "/run/s", error));
    setenv("OSSL_GPU_OFFLOAD", "never", 1);
    setenv("OSSL_GPU_SOCKET", "", 1);
    CU_ASSERT(og_settings_read_environment(&settings, error));
    CU_ASSERT_EQUAL(settings.offload, OG_OFFLOAD_NEVER);
    CU_ASSERT_STRING_EQUAL(settings.socket, "/run/s");

    setenv("OSSL_GPU_WAIT_FD", "both", 1);
    CU_ASSERT_FALSE(og_settings_read_environment(&settings, error));
    CU_ASSERT_PTR_NOT_NULL(strstr(error, "\"both\" for OSSL_GPU_WAIT_FD"));
}

int main(void)
{
    static const struct og_test tests[] = {
        OG_TEST(each_setting_takes_effect),
        OG_TEST(errors_name_the_setting_the_value_and_the_choices),
        OG_TEST(socket_names_have_a_limit),
        OG_TEST(the_environment_wins_unless_empty),
    };

    return og_test_main("client settings", tests, OG_COUNT(tests));
}
