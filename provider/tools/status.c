#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/status_query.h"
#include "tools/commands.h"
#include "tools/status_fields.h"

enum {
    TIMEOUT_MS = 5000,
    NAME_WIDTH = 22,
    INDENT = 2,
};

static const char usage[] = "Usage: ossl-gpu status [--json]\n"
                            "Shows the service's state and counters. Exits with 1 if no service "
                            "answers.\n";

/* Empty texts, and the zeros within a group, are left out. */
static void print_table(const char *json)
{
    struct og_status_field field = {0};
    const char *printed_group = NULL;

    while (og_status_next_field(&json, &field)) {
        int indent = field.group.length > 0 ? INDENT : 0;
        if (field.value.length == 0 || (indent > 0 && og_span_is(field.value, "0")))
            continue;
        if (indent > 0 && field.group.start != printed_group) {
            printf("%.*s\n", field.group.length, field.group.start);
            printed_group = field.group.start;
        }
        printf("%*s%-*.*s %.*s\n", indent, "", NAME_WIDTH - indent, field.name.length,
               field.name.start, field.value.length, field.value.start);
    }
}

static int fail(const char *message)
{
    fprintf(stderr, "ossl-gpu: %s\n", message);
    return EXIT_FAILURE;
}

static int show_status(bool as_json)
{
    char setting_error[OG_SETTING_ERROR_BYTES];
    char query_error[OG_STATUS_ERROR_BYTES];
    struct og_settings settings;

    og_settings_init(&settings);
    if (!og_settings_read_environment(&settings, setting_error))
        return fail(setting_error);
    char *json = og_status_query(&settings, TIMEOUT_MS, query_error);
    if (json == NULL)
        return fail(query_error);
    if (as_json)
        puts(json);
    else
        print_table(json);
    free(json);
    return EXIT_SUCCESS;
}

int og_status_command(int count, char **arguments)
{
    bool as_json = false;

    for (int i = 1; i < count; i++) {
        if (strcmp(arguments[i], "--help") == 0) {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (strcmp(arguments[i], "--json") != 0) {
            fprintf(stderr, "ossl-gpu: unknown option \"%s\"\n%s", arguments[i], usage);
            return OG_EXIT_USAGE;
        }
        as_json = true;
    }
    return show_status(as_json);
}
